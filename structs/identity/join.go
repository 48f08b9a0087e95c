package identity

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
	"github.com/muster/muster/structs/view"
)

// The join routes. Each takes a POST of JSON, with a join token as the bearer.
const (
	JoinClientPath = "/v1/join/client"
	JoinServerPath = "/v1/join/server"
)

// JoinClientRequest asks for a client's certificate.
type JoinClientRequest struct {
	PublicKey []byte `json:"public_key"` // for [Authority.SignClient]
}

// JoinClientResponse answers a JoinClientRequest.
type JoinClientResponse struct {
	Certificate []byte   `json:"certificate"`
	CA          string   `json:"ca"` // from [Authority.PEM]
	Servers     []string `json:"servers"`
}

// JoinServerRequest asks for the cluster's keys.
type JoinServerRequest struct {
	Claim   Claim          `json:"claim"`
	Name    string         `json:"name"`
	Address string         `json:"address"`
	Format  format.Version `json:"format"` // the newest format.State that it knows
}

// JoinServerResponse answers a JoinServerRequest.
type JoinServerResponse struct {
	Keys    *Keys    `json:"keys"`
	Servers []string `json:"servers"`
}

// Claim is the random secret behind a server's id. A server that crashed while
// joining shows it again to repeat the request. Anyone can learn an id, so an id
// alone would let others use the spent token too.
type Claim string

// NewClaim returns the claim of a new data directory.
func NewClaim() Claim { return Claim(rand.Text()) }

// ID returns the server's Raft id.
func (c Claim) ID() string { return hashID([]byte(c)) }

// JoinServer spends a server's join token. It waits for the token's servers to
// come up, until ctx ends.
func JoinServer(ctx context.Context, token *Token, request JoinServerRequest) (*JoinServerResponse, error) {
	if err := token.Expect(structs.JoinServerToken); err != nil {
		return nil, err
	}
	var response JoinServerResponse
	if err := token.join(ctx, JoinServerPath, request, &response); err != nil {
		return nil, err
	}
	if response.Keys == nil {
		return nil, errors.New("the answer to the join request has no keys")
	}
	return &response, nil
}

const (
	firstJoinPause = 20 * time.Millisecond
	lastJoinPause  = 2 * time.Second
	maxAnswerBytes = 1 << 20
)

// join posts to the token's servers in turn, until one accepts or refuses.
func (t *Token) join(ctx context.Context, path string, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var warned time.Time
	for pause := firstJoinPause; ; pause = min(2*pause, lastJoinPause) {
		var failures []error
		strangers := 0
		for _, address := range t.Servers {
			err := t.post(ctx, address, path, body, response)
			if err == nil {
				return nil
			}
			if problem, ok := errors.AsType[*view.Problem](err); ok && isRefusal(problem.Status) {
				return fmt.Errorf("%s refused the join: %w", address, problem)
			}
			if errors.Is(err, ErrOtherCluster) {
				strangers++
			}
			failures = append(failures, fmt.Errorf("%s: %w", address, err))
		}
		if strangers == len(t.Servers) {
			return errors.Join(append(failures, errors.New("the token names no server of its cluster: make a new one"))...)
		}
		if time.Since(warned) > time.Minute && ctx.Err() == nil {
			slog.Warn("cannot join yet; trying again", "error", errors.Join(failures...))
			warned = time.Now()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(append(failures, ctx.Err())...)
		}
	}
}

func isRefusal(status int) bool {
	return status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

func (t *Token) post(ctx context.Context, address, path string, body []byte, into any) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+t.String())
	request.Header.Set("Content-Type", "application/json")
	transport := &http.Transport{
		TLSClientConfig:   t.CA.pinnedTLS(),
		DialContext:       (&net.Dialer{Timeout: connectTimeout}).DialContext,
		DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode < http.StatusMultipleChoices {
		return answer.Decode(into)
	}
	problem := &view.Problem{Status: response.StatusCode, Detail: response.Status}
	_ = answer.Decode(problem) // if it does not decode, the status says enough
	return problem
}
