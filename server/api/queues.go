package api

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func listQueues(x *exchange) error { return x.reply(http.StatusOK, x.Queues(structs.Now())) }

func getQueueTree(x *exchange) error {
	return x.reply(http.StatusOK, view.QueueTree{Queues: x.State.Queues().Root.Queues})
}

func putQueueTree(x *exchange, given *view.QueueTree) error {
	tree, err := structs.NewQueueTree(given.Queues)
	if err != nil {
		return problem(http.StatusUnprocessableEntity, "%v", err)
	}
	review := x.ReviewQueues(tree)
	if _, err := x.propose(&fsm.ApplyQueues{Queues: given.Queues}); err != nil {
		return err
	}
	return x.reply(http.StatusOK, review)
}

func getUsage(x *exchange) error {
	p := &x.parameters
	filter := query.UsageFilter{Since: p.day("since", 0), Until: p.day("until", math.MaxInt32)}
	for key := range strings.FieldsFuncSeq(p.text("by"), func(r rune) bool { return r == ',' || r == ' ' }) {
		if filter.By = append(filter.By, key); !slices.Contains(view.UsageKeys, key) {
			p.refuse("by", "%q is not one of %s", key, strings.Join(view.UsageKeys, ", "))
		}
	}
	if filter.Since > filter.Until {
		p.refuse("since", "%s is after until, %s", p.text("since"), p.text("until"))
	}
	if p.err != nil {
		return p.err
	}
	return x.reply(http.StatusOK, x.Use(filter, structs.Now()))
}

func (p *parameters) day(name string, absent structs.DayNumber) structs.DayNumber {
	if p.text(name) == "" {
		return absent
	}
	date, err := time.Parse(time.DateOnly, p.text(name))
	if err != nil {
		p.refuse(name, "%q is not a date such as 2030-01-31", p.text(name))
	}
	return structs.DayNumber(date.Unix() / int64(structs.Day/structs.Second))
}

// timeLimitNotice tells of a time limit that a job gets from its queue.
func (x *exchange) timeLimitNotice(spec *structs.JobSpec) []string {
	if queue := x.State.Queues().Find(spec.Queue); queue != nil && spec.TimeLimit == 0 {
		if limit, _ := queue.TimeLimit(0); limit != 0 {
			return []string{"queue " + queue.Path + " gives it a time limit of " + limit.String()}
		}
	}
	return nil
}
