//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

// An outcome is what became of a loud request: an HTTP status, or one of the constants.
type outcome string

const (
	served      outcome = "200"          // the server's own answer arrived whole
	wrong       outcome = "wrong 200"    // a 200 held something else, such as a refusal by the policy
	closed      outcome = "closed"       // the gateway closed the connection
	waiting     outcome = "waiting"      // the load ended first
	left        outcome = "left"         // the client hung up, as it meant to
	unreachable outcome = "unreachable"  // no connection could be made
	streamEnded outcome = "stream ended" // the gateway ended a stream that should have stayed open
)

// shed reports whether this is a way in which the gateway may turn away load for the moment.
func (o outcome) shed() bool { return o == "429" || o == "503" || o == closed }

// otherAddress is the loopback address that loads come from under -apart.
var otherAddress = net.IPv4(127, 0, 0, 2)

// A client is one loud client. It writes a whole request before it reads, and never backs off.
type client struct {
	runner *runner
	life   context.Context // its end closes every connection

	conn    net.Conn // nil while there is none
	reader  *bufio.Reader
	release func() bool // undoes the tie between conn and life
	answer  bytes.Buffer
}

// connect opens a connection, unless the client still has one.
func (c *client) connect() error {
	if c.conn != nil {
		return nil
	}
	var dialer net.Dialer
	if c.runner.plan.Apart {
		dialer.LocalAddr = &net.TCPAddr{IP: otherAddress}
	}
	conn, err := dialer.DialContext(c.life, "tcp", c.runner.plan.Gateway)
	if err != nil {
		return err
	}
	_ = conn.(*net.TCPConn).SetLinger(0) // a reset frees the port at once, so that ports do not run out
	c.conn, c.reader = conn, bufio.NewReader(conn)
	c.release = context.AfterFunc(c.life, func() { conn.Close() })
	return nil
}

func (c *client) hangUp() {
	if c.conn != nil {
		c.release()
		c.conn.Close()
		c.conn = nil
	}
}

// send writes a request and reads the head of its answer.
func (c *client) send(req request) (*http.Response, error) {
	buffers := net.Buffers{req.head, req.body}
	_, _ = buffers.WriteTo(c.conn) // an early answer can be read even if the write fails
	return http.ReadResponse(c.reader, nil)
}

// fail hangs up, and returns the outcome for an error of the connection.
func (c *client) fail(err error) outcome {
	c.hangUp()
	switch {
	case c.life.Err() != nil:
		return waiting
	case errors.Is(err, os.ErrDeadlineExceeded):
		return left
	}
	return closed
}

// finish reads the body of an answer. isRight judges the body of a 200.
func (c *client) finish(response *http.Response, isRight func([]byte) bool) outcome {
	c.answer.Reset()
	_, err := c.answer.ReadFrom(response.Body)
	if err != nil || response.Close {
		c.hangUp()
	}
	switch {
	case response.StatusCode != http.StatusOK:
		return outcome(strconv.Itoa(response.StatusCode))
	case err != nil:
		return c.fail(err)
	case !isRight(c.answer.Bytes()):
		return wrong
	}
	return served
}

func (c *client) exchange(req request, isRight func([]byte) bool) outcome {
	response, err := c.send(req)
	if err != nil {
		return c.fail(err)
	}
	defer response.Body.Close()
	return c.finish(response, isRight)
}

func isDone(answer []byte) bool { return bytes.Contains(answer, []byte(doneText)) }

func (c *client) call(req request) outcome { return c.exchange(req, isDone) }

func (c *client) callRedacted(req request) outcome { return c.exchange(req, isWholeAndRedacted) }

// leaveAfter returns a client that waits only so long for each answer.
func leaveAfter(patience time.Duration) func(*client, request) outcome {
	return func(c *client, req request) outcome {
		_ = c.conn.SetReadDeadline(time.Now().Add(patience)) // it fails only when closed, and then so does the call
		return c.call(req)
	}
}

// abandon hangs up on a call. Once it has done so, the client makes no more calls.
func (c *client) abandon(req request) outcome {
	o := leaveAfter(c.runner.plan.Duration/4)(c, req)
	if o == left {
		<-c.life.Done()
	}
	return o
}

// linger sends an unfinished request, and holds the connection until the gateway closes it.
func (c *client) linger(req request) outcome {
	response, err := c.send(req)
	if err != nil {
		return c.fail(err)
	}
	defer response.Body.Close()
	defer c.hangUp()
	_, _ = io.Copy(io.Discard, c.reader) // any error means that the connection is gone
	return outcome(strconv.Itoa(response.StatusCode))
}

// listen opens a stream, and leaves it open until the load ends.
func (c *client) listen(req request) outcome {
	response, err := c.send(req) //nolint:bodyclose // closing the body would wait for the end of the stream
	if err != nil {
		return c.fail(err)
	}
	if response.Header.Get("Content-Type") != eventStream {
		return c.finish(response, func([]byte) bool { return false })
	}
	c.conn = nil // the next stream needs a connection of its own
	go func() {
		_, _ = io.Copy(io.Discard, response.Body) // any error means that the stream is gone
		if c.life.Err() == nil {
			c.runner.record(streamEnded)
		}
	}()
	return served
}
