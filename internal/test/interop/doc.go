// Package interop tests the built gateway against programs that others wrote.
//
// Its tests have the build tag "interop" and run by "make interop". A missing
// program fails a test; nothing is skipped.
package interop
