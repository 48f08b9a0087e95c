package api

import (
	"net/http"
)

func getCluster(x *exchange) error {
	node := x.api.config.Consensus
	leader := ""
	if x.term != nil {
		leader, _ = node.Leader()
	}
	return x.reply(http.StatusOK, x.Cluster(leader, node.Members()))
}

func checkCluster(x *exchange) error {
	check, err := x.term.Check(x.r.Context())
	if err != nil {
		return errNoLeader // a check changes nothing, so the next leader can start again
	}
	return x.reply(http.StatusOK, check)
}

func getHealth(x *exchange) error {
	leader, _ := x.api.config.Consensus.Leader()
	return x.reply(http.StatusOK, map[string]bool{"has_leader": leader != ""})
}
