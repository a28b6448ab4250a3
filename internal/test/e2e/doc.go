// Package e2e tests the gateway from outside, over real connections.
package e2e
