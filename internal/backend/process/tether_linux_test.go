package process

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// fifoVariable makes the test binary play the gateway. It names the FIFO that the server holds open.
const fifoVariable = "PROCESS_TEST_FIFO"

// stubbornServer is a grandchild that never reads its stdin and ignores all the
// signals that could end it by accident. The "true" keeps the outer shell from using exec.
const stubbornServer = `sh -c 'trap "" HUP TERM PIPE IO; echo $$; exec sleep 600' >"$0"; true`

func playGateway(t *testing.T, fifo string) {
	_, err := Start(Spec{Command: []string{"sh", "-c", stubbornServer, fifo}, Env: os.Environ()})
	if err != nil {
		t.Fatal(err)
	}
	fmt.Println("started")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAGrandchildDiesWithAKilledGateway(t *testing.T) {
	if fifo := os.Getenv(fifoVariable); fifo != "" {
		playGateway(t, fifo)
		return
	}
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	gateway := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	gateway.Env = append(os.Environ(), fifoVariable+"="+fifo)
	defer must(gateway.StdinPipe()).Close()
	said := bufio.NewReader(must(gateway.StdoutPipe()))
	if err := gateway.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := said.ReadString('\n'); line != "started\n" {
		t.Fatalf("the gateway said %q: %v", line, err)
	}
	fromServer := must(os.Open(fifo))
	defer fromServer.Close()
	var server int
	must(fmt.Fscanln(fromServer, &server))

	if err := gateway.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = gateway.Wait()
	// The FIFO ends when the server does. The deadline only keeps a failure from hanging.
	_ = fromServer.SetReadDeadline(time.Now().Add(20 * time.Second))
	if _, err := io.ReadAll(fromServer); err != nil {
		_ = syscall.Kill(server, syscall.SIGKILL)
		t.Errorf("the server outlived the gateway: %v", err)
	}
}

func TestClosingEitherEndOfATetherKillsTheGroup(t *testing.T) {
	for first := range 2 {
		ends := must(newTether())
		child := exec.Command("cat")
		child.SysProcAttr = isolate()
		stdin := must(child.StdinPipe())
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		if err := ends.attach(child.Process.Pid); err != nil {
			t.Error(err)
		}
		_ = syscall.Close(ends[first])
		_ = stdin.Close() // a child that was not killed exits with 0
		if err := child.Wait(); fmt.Sprint(err) != "signal: killed" {
			t.Errorf("after closing end %d, the child ended with %v", first, err)
		}
		_ = syscall.Close(ends[1-first])
	}
}

func TestAFailedStartLeavesNoDescriptor(t *testing.T) {
	countAfterFailure := func() int {
		if _, err := Start(Spec{Command: []string{filepath.Join(t.TempDir(), "absent")}}); err == nil {
			t.Fatal("a program that does not exist was started")
		}
		return len(must(os.ReadDir("/proc/self/fd")))
	}
	if first, second := countAfterFailure(), countAfterFailure(); second > first {
		t.Errorf("%d descriptors became %d", first, second)
	}
}
