package api

import (
	"net/http"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs/identity"
)

func joinClient(x *exchange, request *identity.JoinClientRequest) error {
	// Nothing is written, so nothing else would show that the token is still good.
	if err := x.verify(); err != nil {
		return err
	}
	self := x.api.config.Identity
	certificate, agent, err := self.SignClient(request.PublicKey)
	if err != nil {
		return problem(http.StatusUnprocessableEntity, "public_key: %v", err)
	}
	x.api.config.Logger.Info("a client joined", "agent", agent, "token_from", x.Caller.Token.User)
	return x.reply(http.StatusOK, identity.JoinClientResponse{Certificate: certificate, CA: self.PEM(), Servers: x.api.config.Consensus.Addresses()})
}

func joinServer(x *exchange, request *identity.JoinServerRequest) error {
	if request.Claim == "" {
		return problem(http.StatusUnprocessableEntity, "claim: it is missing")
	}
	if err := x.api.config.Consensus.Admit(*request); err != nil {
		return problem(http.StatusUnprocessableEntity, "%v", err)
	}
	if _, err := x.propose(&fsm.SpendToken{Hash: x.Caller.Token.Hash, Server: request.Claim.ID()}); err != nil {
		return err
	}
	x.api.config.Logger.Info("a server was given the keys", "name", request.Name, "address", request.Address, "token_from", x.Caller.Token.User)
	x.w.Header()["Cache-Control"] = noStore
	return x.reply(http.StatusOK, identity.JoinServerResponse{Keys: x.api.config.Identity.Keys, Servers: x.api.config.Consensus.Addresses()})
}
