package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"mcp-gateway/internal/stall"
)

func openFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("audit.path: %w", err)
	}
	return file, nil
}

// An appendFile is an audit file that may end in half a line, after a full disk
// or a crash. Its first write ends that line, so that the next record is readable.
type appendFile struct {
	*os.File
	endsMidLine bool
}

func newAppendFile(file *os.File) *appendFile {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return &appendFile{File: file}
	}
	last := []byte{'\n'}
	if reader, err := os.Open(file.Name()); err == nil {
		_, _ = reader.ReadAt(last, info.Size()-1) // a file that cannot be read counts as whole
		_ = reader.Close()
	}
	return &appendFile{File: file, endsMidLine: last[0] != '\n'}
}

func (f *appendFile) Write(lines []byte) (int, error) {
	if f.endsMidLine {
		if _, err := f.WriteString("\n"); err != nil {
			return 0, err
		}
		f.endsMidLine = false
	}
	return f.File.Write(lines)
}

func isRegular(out io.Writer) bool {
	file, ok := out.(interface{ Stat() (os.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// reopenTimeout is how long Reopen waits. It is short, since a reload waits for Reopen.
const reopenTimeout = time.Second

var errPutOff = errors.New("it is put off until the audit's output responds")

// Reopen starts a new file at the same path, after the old one was moved away.
// If that hangs, it goes on in the background and logs its outcome.
func (l *Log) Reopen() error {
	if l.path == "" {
		return nil
	}
	if l.reopens.Add(1) > 1 {
		return errPutOff
	}
	var err error
	stalled := stall.Run(reopenTimeout, nil, func() {
		// Calls that arrive meanwhile are served by one more round.
		for asked := l.reopens.Load(); asked > 0; asked = l.reopens.Add(-asked) {
			err = l.replaceFile()
		}
	})
	if stalled == nil {
		return err
	}
	go func() {
		<-stalled
		l.logger.Warn("the reopening of the audit file that was put off has ended", "error", err)
	}()
	return errPutOff
}

func (l *Log) replaceFile() error {
	file, err := openFile(l.path)
	if err != nil {
		return err
	}
	_ = l.Flush() // lines that the old file does not take stay queued for the new one
	l.writing.Lock()
	defer l.writing.Unlock()
	old := l.out.(io.Closer)
	l.out, l.partial = newAppendFile(file), 0
	return old.Close()
}
