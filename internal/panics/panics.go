// Package panics keeps a bug in one call from ending the process, and with it
// every other tenant's calls.
package panics

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// ErrPanic marks the errors of Catch.
var ErrPanic = errors.New("panic")

// Catch runs f. If f panics, it logs the stack and returns an error that wraps ErrPanic.
func Catch(logger *slog.Logger, f func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %.200v", ErrPanic, value)
			logger.Error("recovered from a panic; this is a bug in the gateway", "error", err, "stack", string(debug.Stack()))
		}
	}()
	f()
	return nil
}
