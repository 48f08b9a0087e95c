package identity

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/muster/muster/structs"
)

// TaskKey makes the credentials of one node's tasks. The leader gives it to the node
// when that connects, so a credential costs the servers nothing until it is used.
type TaskKey [sha256.Size]byte

// NewTaskKey derives a node's key from the cluster's secret.
func NewTaskKey(secret []byte, epoch structs.Epoch, node structs.NodeID, agent structs.AgentID) TaskKey {
	message := binary.BigEndian.AppendUint64([]byte("tasks"), uint64(epoch))
	message = binary.BigEndian.AppendUint32(message, uint32(node))
	return sign(secret, append(message, agent...))
}

func sign(key, message []byte) [sha256.Size]byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	return [sha256.Size]byte(mac.Sum(nil))
}

// TaskToken is the credential of one allocation.
type TaskToken struct {
	Node  structs.NodeID
	Alloc structs.AllocID
	Proof [sha256.Size]byte
}

const taskPrefix = "muster_task_"

// Token returns the credential of one of the node's allocations.
func (k TaskKey) Token(node structs.NodeID, alloc structs.AllocID) TaskToken {
	return TaskToken{node, alloc, sign(k[:], binary.BigEndian.AppendUint64(nil, uint64(alloc)))}
}

// Made reports whether a token is of this key's making.
func (k TaskKey) Made(token TaskToken) bool {
	genuine := k.Token(token.Node, token.Alloc)
	return hmac.Equal(genuine.Proof[:], token.Proof[:])
}

// Text is the bearer token, secret and all.
func (t TaskToken) Text() string {
	body, _ := binary.Append(nil, binary.BigEndian, t) // its size is fixed
	return taskPrefix + base64.RawURLEncoding.EncodeToString(body)
}

// ParseTaskToken reads a token's text, if that is a task's and is whole.
func ParseTaskToken(text string) (token TaskToken, ok bool) {
	text, ok = strings.CutPrefix(text, taskPrefix)
	if !ok {
		return token, false
	}
	body, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		_, err = binary.Decode(body, binary.BigEndian, &token)
	}
	return token, err == nil
}

// CA returns the cluster's certificate authority, in PEM.
func (c *Client) CA() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stored.CA
}
