package process

import (
	"io"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"testing"
)

func TestAChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	var p *Process
	var err error
	threads := make(chan int)
	var ask func()
	ask = func() {
		runtime.LockOSThread()               // so the thread ends with this goroutine
		if syscall.Gettid() == os.Getpid() { // but the main thread never does
			go ask()
			return
		}
		p, err = Start(Spec{Command: []string{"cat"}})
		threads <- syscall.Gettid()
	}
	go ask()
	for thread, gone := "/proc/self/task/"+strconv.Itoa(<-threads), error(nil); gone == nil; _, gone = os.Stat(thread) {
		runtime.Gosched()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(p.Stdout, p.Stderr)
	_, _ = p.Stdin.WriteString("alive")
	status := p.Stop()
	if echoed, _ := io.ReadAll(p.Stdout); string(echoed) != "alive" || status != "exit status 0" {
		t.Errorf("it echoed %q and ended with %s", echoed, status)
	}
}
