// Package apicheck holds what the public packages export in a golden file, so
// that their API changes only on purpose. "make api" rewrites the file.
//
// A second file holds the API of commit 2279257, which every later release must
// still have. Nothing rewrites that file.
package apicheck
