package fair

import (
	"math"

	"github.com/muster/muster/structs"
)

// Limited reports whether any limit applies to the account.
func (a *Account) Limited() bool { return a.limited }

// LimitsModels reports whether it matters to any limit which GPUs the account gets.
func (a *Account) LimitsModels() bool { return a.careful }

// Headroom says how many times need fits within every limit from a up, models apart, and
// whose limit allows no more. It leaves out what is kept for demands that wait.
func (a *Account) Headroom(need structs.Amounts) (times int, binding *Account) {
	times = math.MaxInt
	for ; a != nil && a.limited; a = a.Parent {
		if a.limit == nil {
			continue
		}
		taken, limits := a.committed().Plus(a.claim, 1).Plus(a.reserved, 1).Vector(), a.limit.Vector()
		for r, amount := range need.Vector() {
			if amount > 0 && limits[r] != structs.NoLimit && int(max(limits[r]-taken[r], 0)/amount) < times {
				times, binding = int(max(limits[r]-taken[r], 0)/amount), a
			}
		}
	}
	return times, binding
}

// Refuses returns the first account from a up that more would take over its limit, and
// that limit in words; or nil. What is already over a limit that more does not touch is
// no obstacle.
func (a *Account) Refuses(more structs.Holdings) (binding *Account, limit string) {
	for ; a != nil && a.limited; a = a.Parent {
		if a.limit == nil {
			continue
		}
		if limit := a.limit.Concerning(more).Exceeded(a.Held.Plus(a.promised, 1).Plus(structs.Holdings{Models: a.modelClaim}, 1).Plus(more, 1)); limit != "" {
			return a, limit
		}
	}
	return nil, ""
}

// RefusesPromised is Refuses for what the account has been promised already.
func (a *Account) RefusesPromised(promised structs.Holdings) (binding *Account, limit string) {
	a.Promise(promised, -1)
	defer a.Promise(promised, 1)
	return a.Refuses(promised)
}

// Claim keeps the headroom that one demand waits for from those that come after it, until
// Reopen. Small jobs could otherwise keep an account too near its limit for ever.
func (a *Account) Claim(demand Demand) {
	if a.claim == (structs.Amounts{}) {
		a.claim, a.claimant, a.tree.claimed = demand.Need, demand.Rank, append(a.tree.claimed, a)
	}
}

// Claims reports whether headroom from a up is kept for the work of one rank.
func (a *Account) Claims(work Rank) bool {
	return a != nil && (a.claim != structs.Amounts{} && a.claimant == work || a.Parent.Claims(work))
}

// SharesClaim reports whether another account is under a limit, from a up, whose headroom is kept.
func (a *Account) SharesClaim(other *Account) bool {
	return a != nil && (a.claim != structs.Amounts{} && other.Under(a) || a.Parent.SharesClaim(other))
}

// ClaimModel is Claim for GPUs of one model, if their limit refuses them now and would not
// with nothing held.
func (a *Account) ClaimModel(need structs.Holdings) {
	if binding, _ := a.Refuses(need); binding != nil && binding.modelClaim == nil && binding.limit.Exceeded(need) == "" {
		binding.modelClaim, a.tree.claimed = need.Models, append(a.tree.claimed, binding)
	}
}
