package bridge

import (
	"bufio"
	"bytes"
	"errors"
	"time"

	"mcp-gateway/internal/backend"
)

// Limits on what a process may print that no call has use for, in each window.
// Past them, a process is killed for its stdout, and muted for its stderr.
const (
	outputWindow = 10 * time.Second

	maxStrayLines = 20_000
	maxStrayBytes = 64 << 20

	maxLoggedLines = 200
	maxLastLines   = 20 // of those dropped, logged if the process fails
	maxLoggedJunk  = 5
	maxLoggedBytes = 2 << 10 // of one line
)

// A tally counts lines and bytes since the start of a window.
type tally struct {
	since        time.Time
	lines, bytes int
}

func (t *tally) add(now time.Time, size int) {
	if now.Sub(t.since) >= outputWindow {
		*t = tally{since: now}
	}
	t.lines, t.bytes = t.lines+1, t.bytes+size
}

// read delivers the lines of the process's stdout, and returns nil at its end.
func (l *stdioLink) read(maxLine int) error {
	stdout := bufio.NewReader(l.child.Stdout)
	for more := true; more; {
		var line []byte
		var err error
		if line, more, err = l.readLine(stdout, maxLine); err != nil {
			return err
		}
		if err := l.receive(line); err != nil {
			return err
		}
	}
	return nil
}

// readLine returns the next line without the space around it, and whether more
// may follow. It waits for room in the budget as the line grows. Each line gets
// its own buffer, so that one long line does not stay in memory for the life of the process.
func (l *stdioLink) readLine(stdout *bufio.Reader, maxLine int) (line []byte, more bool, _ error) {
	for {
		piece, err := stdout.ReadSlice('\n')
		size := len(line) + len(piece)
		if size > maxLine {
			return nil, false, errors.New("the process printed a line larger than limits.answer")
		}
		if size > cap(line) && l.reading.AwaitAnswer(l.over, backend.AnswerCopies*size) != nil {
			return nil, false, nil // the link has ended
		}
		line = append(line, piece...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSpace(line), err == nil, nil
		}
	}
}

// logStderr logs the lines of the process's stderr. If the process fails, it also
// logs the last few of the lines that it had to drop, since they may say why.
func (l *stdioLink) logStderr() {
	defer func() { _ = l.child.Stderr.Close() }()
	stderr := bufio.NewReaderSize(l.child.Stderr, maxLoggedBytes)
	var logged tally
	var dropped []string // the last lines, if no line has been logged after them
	for more := true; more; {
		line, err := stderr.ReadSlice('\n')
		more = err == nil || errors.Is(err, bufio.ErrBufferFull)
		logged.add(l.clock.Now(), len(line))
		text := string(bytes.TrimRight(line, "\r\n"))
		switch {
		case len(bytes.TrimSpace(line)) == 0:
		case logged.lines <= maxLoggedLines:
			l.logger.Info("stderr", "line", text)
			dropped = nil
		default:
			dropped = append(dropped[max(0, len(dropped)+1-maxLastLines):], text)
		}
		if more && logged.lines == maxLoggedLines+1 {
			l.logger.Warn("a process writes too much to stderr; dropping lines", "for", outputWindow)
		} else if logged.lines%1000 == 0 {
			time.Sleep(10 * time.Millisecond) // reading a flood at full speed would take a core from other tenants
		}
	}
	<-l.over.Done()
	if errors.Is(l.cause, errStopped) {
		return
	}
	for _, text := range dropped {
		l.logger.Info("stderr", "line", text)
	}
}
