package backend

// A RedirectError is the StatusError of a redirect, which the gateway never follows.
type RedirectError struct {
	Status StatusError
	// Location is the header as the server sent it. Error leaves it out, since a URL may hold a secret.
	Location string
}

func (e *RedirectError) Error() string { return e.Status.Error() }

func (e *RedirectError) Unwrap() error { return e.Status }

// StatusError returns the error for a response whose status cannot be passed on.
func (r *Response) StatusError() error {
	if r.Status/100 == 3 && r.Location != "" {
		return &RedirectError{StatusError(r.Status), r.Location}
	}
	return StatusError(r.Status)
}
