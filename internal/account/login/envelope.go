package login

import (
	"encoding/base64"
	"encoding/json"
	"time"
)

// What is pending before somebody has signed in travels with the browser, in
// an envelope, and not in the store. So strangers can make the gateway keep
// nothing, and any replica can go on where another began.

// EnvelopeLife is how long a person has for each step of signing in.
const EnvelopeLife = 15 * time.Minute

type envelope struct {
	Expires int64           `json:"e"`
	Content json.RawMessage `json:"c"`
}

// Wrap returns content in a form that only Unwrap with the same binding can read.
func (s *Service) Wrap(r *Request, binding string, content any) (string, error) {
	inner, err := json.Marshal(content)
	if err != nil {
		return "", err
	}
	plain, err := json.Marshal(envelope{s.clock.Now().Add(EnvelopeLife).Unix(), inner})
	return base64.RawURLEncoding.EncodeToString(r.Snapshot.Keys().Envelopes.Encrypt(plain, binding)), err
}

// Unwrap reports whether wrapped is genuine and fresh, and if so fills content.
func (s *Service) Unwrap(r *Request, binding, wrapped string, content any) bool {
	ciphertext, err := base64.RawURLEncoding.DecodeString(wrapped)
	if err != nil {
		return false
	}
	var e envelope
	plain, ok := r.Snapshot.Keys().Envelopes.Decrypt(ciphertext, binding)
	return ok && json.Unmarshal(plain, &e) == nil && s.clock.Now().Unix() < e.Expires && json.Unmarshal(e.Content, content) == nil
}
