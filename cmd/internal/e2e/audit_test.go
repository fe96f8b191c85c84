package e2e

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"

	"sermo/cmd/internal/hosttest"
	"sermo/config"
	"sermo/events"
	"sermo/signer/journal"
)

func TestAudit(t *testing.T) {
	hosttest.RunScripts(t, "audit", hosttest.Commands{"smalldisk": smallDisk, "grow": growLog, "seedkey": seedKey, "flip": flipBytes})
}

// smallDisk SIZE puts the daemon's state on a tmpfs in a mount namespace of its
// own, which the scenario reaches as $DISK.
func smallDisk(ts *testscript.TestScript, _ bool, args []string) {
	h := hosttest.Of(ts)
	state := string(h.Paths.State)
	ts.Check(os.Mkdir(state, 0o755))
	holder := exec.Command("unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=$0,mode=755 small "$1" && echo && exec sleep 900`, args[0], state)
	holder.Stderr, holder.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	mounted, err := holder.StdoutPipe()
	ts.Check(err)
	ts.Check(holder.Start())
	h.Paths.State = config.Path(fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, state))
	ts.Defer(func() {
		h.Paths.State = config.Path(state)
		_ = holder.Process.Kill()
		_ = holder.Wait()
	})
	_, err = bufio.NewReader(mounted).ReadByte()
	ts.Check(err)
	h.Wrap = []string{"nsenter", "--mount", "--target", strconv.Itoa(holder.Process.Pid)}
	ts.Setenv("DISK", string(h.Paths.State))
}

// growLog MIB adds so much to the log of a daemon that is not running.
func growLog(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.Atoi(args[0])
	ts.Check(err)
	j, err := journal.Open(journal.Options{Paths: hosttest.Of(ts).Paths, SegmentSize: 1 << 20})
	ts.Check(err)
	for range size {
		ts.Check(j.Append(&events.Event{Type: events.Unfrozen, Reason: strings.Repeat("x", 1<<20)}))
	}
	ts.Check(j.Close())
}

// seedKey HEX FILE writes the key with that seed.
func seedKey(ts *testscript.TestScript, _ bool, args []string) {
	seed, err := hex.DecodeString(args[0])
	ts.Check(err)
	block, err := ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(seed), "")
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), pem.EncodeToMemory(block), 0o600))
}

// flipBytes TEXT FOLDER damages each file below the folder wherever it has the text.
func flipBytes(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("grep", "-rlF", args[0], args[1]))
	for name := range strings.FieldsSeq(ts.ReadFile("stdout")) {
		flipped := []byte(args[0])
		flipped[len(flipped)-1] ^= 1
		ts.Check(os.WriteFile(ts.MkAbs(name), bytes.ReplaceAll([]byte(ts.ReadFile(name)), []byte(args[0]), flipped), 0o600))
	}
}
