// Package apicheck holds what the public packages export in a golden file, so
// that their API changes only on purpose. "make api" rewrites the file.
package apicheck
