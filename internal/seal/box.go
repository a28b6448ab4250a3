package seal

import (
	"crypto/aes"
	"crypto/cipher"
)

// A Box encrypts values of one purpose, and binds each to a context.
type Box struct{ ciphers []cipher.AEAD }

// Box returns the Box for purpose.
func (s Secrets) Box(purpose string) *Box {
	b := &Box{}
	for _, key := range s.Keys(purpose) {
		block, err := aes.NewCipher(key)
		if err != nil {
			panic(err) // only for a key of the wrong length
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			panic(err) // only for a cipher that is not AES
		}
		b.ciphers = append(b.ciphers, aead)
	}
	return b
}

// Encrypt encrypts and authenticates plain with the first secret. The context
// is not stored in the result, and Decrypt must be given the same one.
func (b *Box) Encrypt(plain []byte, context string) []byte {
	return b.ciphers[0].Seal(nil, nil, plain, []byte(context))
}

// Decrypt reverses Encrypt. It tries every secret, and reports false if the
// ciphertext was altered or was made with another secret or context.
func (b *Box) Decrypt(ciphertext []byte, context string) (plain []byte, ok bool) {
	for _, aead := range b.ciphers {
		if plain, err := aead.Open(nil, nil, ciphertext, []byte(context)); err == nil {
			return plain, true
		}
	}
	return nil, false
}

// IsCurrent reports whether ciphertext was made with the first secret.
func (b *Box) IsCurrent(ciphertext []byte, context string) bool {
	_, err := b.ciphers[0].Open(nil, nil, ciphertext, []byte(context))
	return err == nil
}
