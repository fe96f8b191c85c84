package hostfile

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAReadThatHangsKeepsFewThreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		mounted := make(chan struct{})
		read := func() string {
			reads.Add(1)
			<-mounted
			return "text"
		}
		for start := time.Now(); time.Since(start) < 24*time.Hour; time.Sleep(10 * time.Second) {
			if _, err := InTime("dead", Patience, read); err == nil {
				t.Fatal("it did not time out")
			}
		}
		if n := reads.Load(); n < 24 || n > 32 {
			t.Errorf("%d reads were begun in a day", n)
		}
		close(mounted)
		synctest.Wait()
		if got, err := InTime("dead", Patience, read); got != "text" {
			t.Errorf("once the mount is back: %v", err)
		}
	})
}

func TestAFailedReadIsAnError(t *testing.T) {
	if _, err := InTime("x", Patience, func() int { panic("oops") }); err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("a panic gives %v", err)
	}
	if _, err := Read(t.TempDir()); err == nil {
		t.Error("a folder was read")
	}
	if text, err := Read(t.TempDir() + "/missing"); text != nil || err != nil {
		t.Errorf("a missing file gives %q, %v", text, err)
	}
}
