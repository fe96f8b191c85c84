package capability

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/executor/sandbox"
)

func vacuum(t testing.TB, host Host, dir string) invocation {
	return invoke(t, host, "log_vacuum", "log_dir="+dir, "older_than_days=30")
}

func wantLeft(t *testing.T, dir string, stay, gone []string) {
	t.Helper()
	for _, name := range slices.Concat(stay, gone) {
		if there := exists(filepath.Join(dir, name)); there != slices.Contains(stay, name) {
			t.Errorf("%q exists: %v", name, there)
		}
	}
}

func TestVacuumTakesOnlyOldLogs(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	gone := strings.Fields(`app.log app.log.1 APP.LOG app.log-20240101 app.log.2024-01-01.gz access_log.3 syslog.2 messages-20240101
		20240101.log postgresql-15-main.log.1 mysql/error.log mysql/mysql-slow.log a/b/c/deep.log`)
	stay := strings.Fields(`notes.txt catalog changelog.gz lastlog wtmp.1 app.log.conf ib_logfile0.old/x mysql/mysql-bin.000001 mysql/binlog.000002
		mysql/relay-log.000001 tc.log aria_log.00000001 redo01.log CommitLog-7-1700000000.log 000123.log 00000000000000000000.log log.100000001
		000000010000000000000001 pg/PG_VERSION pg/x.log pg_wal/x.log level/CURRENT level/x.log .git/x.log`)
	for _, name := range slices.Concat(gone, stay) {
		writeOld(t, filepath.Join(dir, name), "text\n")
	}
	writeOld(t, dir+"/real.log.2.gz", "\x1f\x8b\x08\x00")
	writeOld(t, dir+"/binary.log", "\x00\x01\x02")
	writeOld(t, dir+"/linked.log", "")
	writeOld(t, dir+"/open.log", "")
	writeOld(t, elsewhere+"/far.log", "")
	write(t, dir+"/young.log", "")
	must(t, os.Symlink(elsewhere, dir+"/link"), os.Symlink(elsewhere+"/far.log", dir+"/link.log"),
		os.Link(dir+"/linked.log", dir+"/twin"), unix.Mkfifo(dir+"/pipe.log", 0o600), os.Chtimes(dir+"/pipe.log", longAgo, longAgo))
	bind(t, elsewhere, dir+"/mounted")
	writer, err := os.OpenFile(dir+"/open.log", os.O_WRONLY, 0)
	must(t, err)
	defer writer.Close()
	gone = append(gone, "real.log.2.gz")
	stay = append(stay, strings.Fields("binary.log linked.log open.log young.log link/far.log link.log pipe.log mounted/far.log")...)

	i := vacuum(t, newHost(t), dir)
	p := i.prepare()
	wantLeft(t, dir, slices.Concat(stay, gone), nil)
	if p.Preview.Count != len(gone) || p.Preview.Undo != "" || !strings.Contains(p.Preview.Summary, "open for writing: 1") || !bytes.Equal(p.Manifest, i.prepare().Manifest) {
		t.Errorf("%+v", p.Preview)
	}
	result, err := i.execute(p)
	if must(t, err); !slices.Equal(result.Sandbox.Writable, []string{dir}) {
		t.Errorf("%+v", result.Sandbox)
	}
	wantLeft(t, dir, stay, gone)
	for _, sub := range []string{"/pg", "/pg_wal"} {
		_, err = vacuum(t, i.host, dir+sub).try()
		refused(t, err, "holds a database")
	}
	writeOld(t, dir+"/pg/log/postgresql.log", "")
	if p := vacuum(t, i.host, dir+"/pg/log").prepare(); p.Preview.Count != 1 {
		t.Errorf("%+v", p.Preview)
	}
}

func TestVacuumKeepsWhatChangedSinceTheListing(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	stay := strings.Fields("written.log replaced.log opened.log mapped.log linked.log moved/a.log covered/a.log")
	for _, name := range append(stay, "plain.log", "gone.log") {
		writeOld(t, filepath.Join(dir, name), "text")
	}
	i := vacuum(t, newHost(t), dir)
	p := i.prepare()

	writeOld(t, dir+"/written.log", "next")
	writeOld(t, dir+"/later.log", "text")
	writeOld(t, dir+"/new", "text")
	must(t, os.Rename(dir+"/new", dir+"/replaced.log"), os.Remove(dir+"/gone.log"),
		os.Rename(dir+"/linked.log", elsewhere+"/linked.log"), os.Symlink(elsewhere+"/linked.log", dir+"/linked.log"),
		os.Rename(dir+"/moved", elsewhere+"/moved"), os.Symlink(elsewhere+"/moved", dir+"/moved"))
	bind(t, dir+"/covered", dir+"/covered")
	opened, err1 := os.OpenFile(dir+"/opened.log", os.O_WRONLY, 0)
	mapped, err2 := os.OpenFile(dir+"/mapped.log", os.O_RDWR, 0)
	memory, err3 := unix.Mmap(int(mapped.Fd()), 0, 4, unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err1, err2, err3, mapped.Close())
	defer func() { must(t, opened.Close(), unix.Munmap(memory)) }()

	var r removal
	result, err := i.execute(p)
	if must(t, err, json.Unmarshal(result.Output, &r)); r.Deleted != 1 || r.Gone != 1 || r.Kept != len(stay) {
		t.Errorf("%+v", r)
	}
	wantLeft(t, dir, append(stay, "later.log"), []string{"plain.log"})
}

func TestVacuumRefusesAnotherFolder(t *testing.T) {
	top := t.TempDir()
	writeOld(t, top+"/a/x.log", "")
	writeOld(t, top+"/b/x.log", "")
	must(t, os.Symlink("a", top+"/link"))
	i := vacuum(t, newHost(t), top+"/link")
	p := i.prepare()
	rechecked, err := i.Recheck(t.Context(), i.host, i.args, p.Manifest)
	if must(t, err); rechecked.Resolved["log_dir"] != top+"/a" || rechecked.Preview.Manifest != p.Preview.Manifest {
		t.Errorf("%+v", rechecked)
	}
	for _, manifest := range []string{"", "{}", string(p.Manifest[:20])} {
		_, err = i.execute(&Prepared{Manifest: []byte(manifest)})
		refused(t, err, "not one of its own")
	}
	ended, end := context.WithCancel(t.Context())
	end()
	_, err = i.Run(ended, i.host, i.args, p.Manifest)
	refused(t, err, "canceled")

	must(t, os.Remove(top+"/link"), os.Symlink("b", top+"/link"))
	_, err = i.execute(p)
	refused(t, err, "no longer the approved one")
	must(t, os.Rename(top+"/a", top+"/c"), os.Rename(top+"/b", top+"/a"))
	_, err = vacuum(t, i.host, top+"/a").execute(p)
	refused(t, err, "no longer the approved one")
	wantLeft(t, top, []string{"a/x.log", "c/x.log"}, nil)
}

func TestOddNamesStayNames(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(5, 5))
	write(t, dir+"/victim.log", "young")
	gone := []string{"x\nvictim.log", "1 2 3 victim.log", "-rf.log", "\x1b[2J\xff.log", "sub\n/*.log"}
	for n := range 200 {
		var name []byte
		for range 1 + random.IntN(12) {
			const odd = "\n\r\t \"'\\*?$`;-.\x1b\x7f\x80\xe2\xff"
			name = append(name, odd[random.IntN(len(odd))])
		}
		gone = append(gone, fmt.Sprint(string(name), n, "x.log"))
	}
	for _, name := range gone {
		writeOld(t, filepath.Join(dir, name), "")
	}
	i := vacuum(t, newHost(t), dir)
	p := i.prepare()
	all := Listing(p.Manifest)
	if len(all) != len(gone) || !slices.Equal(p.Preview.Items, all[:maxItems]) || !plain(strings.Join(all, "")) {
		t.Errorf("%q", all)
	}
	_, err := i.execute(p)
	must(t, err)
	wantLeft(t, dir, []string{"victim.log"}, gone)
}

func TestCachePrune(t *testing.T) {
	dir := t.TempDir()
	gone, stay := []string{"a/0f3c", "x.deb"}, strings.Fields("lock state.db server.key redis/dump.rdb redis/other repo/.git/HEAD")
	for _, name := range slices.Concat(gone, stay, []string{"read"}) {
		writeOld(t, filepath.Join(dir, name), "\x00data")
	}
	writeOld(t, dir+"/index", "SQLite format 3\x00")
	must(t, os.Chtimes(dir+"/read", time.Now(), longAgo))
	i := invoke(t, newHost(t), "cache_prune", "cache_dir="+dir, "older_than_days=30")
	_, err := i.try()
	refused(t, err, "nothing says that it is a cache")

	writeOld(t, dir+"/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n")
	i.prepare() // which must not count as a read
	i.do(new(removal))
	wantLeft(t, dir, append(stay, "index", "read", "CACHEDIR.TAG"), gone)

	for sub, want := range map[string]string{"/.cache/pip": "", "/data/cache": "holds a database"} {
		top := t.TempDir()
		writeOld(t, top+sub+"/x", "")
		write(t, top+"/data/ibdata1", "")
		if p, err := invoke(t, i.host, "cache_prune", "cache_dir="+top+sub, "older_than_days=1").try(); want != "" {
			refused(t, err, want)
		} else if must(t, err); p.Preview.Count != 1 {
			t.Errorf("%+v", p.Preview)
		}
	}
}

func prune(t *testing.T, dir string) invocation {
	return invoke(t, newHost(t), "cache_prune", "cache_dir="+dir, "older_than_days=30")
}

func TestCachePruneLeavesUnpackedTreesWhole(t *testing.T) {
	project := t.TempDir()
	write(t, project+"/package.json", "") // which says nothing of a cache inside the project
	dir := project + "/.cache"
	gone := strings.Fields("cargo/registry/cache/a-1.0.crate go-build/README go-build/0f/0f3c-d mod/cache/download/a/@v/v1.0.0.zip pip/http/0/f")
	stay := strings.Fields(`cargo/registry/src/x/a-1.0/.cargo-ok cargo/registry/src/x/a-1.0/src/lib.rs cargo/git/db/a/HEAD cargo/git/db/a/objects/0f/3c
		mod/a@v1.0.0/a.go mod/a@v1.0.0/internal/cache/b.go venv/pyvenv.cfg venv/bin/activate npx/node_modules/a/index.js
		uv/archive-v0/x/a-1.0.dist-info/RECORD uv/archive-v0/x/a/b.py pre-commit/repo1/.git/HEAD pre-commit/repo1/hook.sh`)
	for _, name := range slices.Concat(gone, stay) {
		writeOld(t, filepath.Join(dir, name), "text")
	}
	i := prune(t, dir)
	if p := i.prepare(); !strings.Contains(p.Preview.Summary, "left alone (unpacked trees: 7)") {
		t.Error(p.Preview.Summary)
	}
	i.do(new(removal))
	wantLeft(t, dir, stay, gone)
	for _, sub := range []string{"/venv", "/venv/bin", "/npx/node_modules/a", "/mod/a@v1.0.0/internal/cache"} {
		_, err := prune(t, dir+sub).try()
		refused(t, err, "is an unpacked tree")
	}
	for _, sub := range []string{"/tmp/cache", "/node_modules/.cache", "/site-packages/a/__pycache__"} {
		writeOld(t, project+sub+"/x", "")
		if p := prune(t, project+sub).prepare(); p.Preview.Count != 1 {
			t.Errorf("%+v", p.Preview)
		}
	}
}

func TestCachePruneNeedsReadsRecorded(t *testing.T) {
	dir := t.TempDir() + "/cache"
	bind(t, dir, dir)
	must(t, unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_NOATIME, ""))
	writeOld(t, dir+"/a.log", "")
	_, err := prune(t, dir).try()
	refused(t, err, "noatime")
	if p := vacuum(t, newHost(t), dir).prepare(); p.Preview.Count != 1 {
		t.Errorf("%+v", p.Preview)
	}
}

func TestProtectedFoldersUnderEverySpelling(t *testing.T) {
	top, host := t.TempDir(), newHost(t)
	// Scratch folders stand in for the system's, in this namespace only.
	writeOld(t, top+"/volume/spool/job.log", "")
	bind(t, top+"/volume/spool", "/var/spool")
	bind(t, top+"/logs", "/var/log")
	bind(t, string(host.Paths.State), top+"/state alias")
	writeOld(t, "/var/log/audit/audit.log.1", "")
	writeOld(t, "/var/log/app/app.log", "")
	write(t, host.Config, "")
	must(t, os.Symlink("/var/spool", top+"/link"), os.Symlink(top+"/link", top+"/logs/twice"), os.Mkdir(top+"/state alias/audit", 0o700))
	for _, dir := range []string{
		"/var/spool", "//var//spool/", "/var/log/../spool", top + "/link", "/var/log/twice", top + "/volume/spool", top + "/volume",
		"/var/log/audit", top + "/logs/audit", top + "/state alias/audit",
		string(host.Paths.State), string(host.Paths.Runtime), filepath.Dir(host.Config), filepath.Dir(string(host.Paths.State)),
	} {
		i := vacuum(t, host, dir)
		p := i.prepare()
		if p.Protected == "" || p.Preview.Count != 0 {
			t.Fatalf("%s: %+v", dir, p)
		}
		_, err := i.execute(p)
		refused(t, err, p.Protected)
	}
	for _, dir := range []string{"/", "/etc", "/usr/bin", "/var", "/var/lib", "/home", "/root", "/tmp"} {
		if reason, err := host.guardFolder(dir); reason == "" {
			t.Errorf("%s is not protected: %v", dir, err)
		}
	}

	i := vacuum(t, host, "/var/log")
	p := i.prepare()
	if !slices.Equal(p.Preview.Items, []string{`"/var/log/app/app.log" (0B)`}) || p.Protected != "" {
		t.Errorf("%+v", p)
	}
	i.host.Paths.State = config.Path(top + "/logs/app")
	if rechecked, err := i.Recheck(t.Context(), i.host, i.args, p.Manifest); err != nil || rechecked.Protected == "" {
		t.Errorf("%+v, %v", rechecked, err)
	}
}

// without makes a system call answer, in this process, as on a kernel that lacks it.
func without(t *testing.T, call uint32) {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
}

func TestAChangeNeedsTheSandbox(t *testing.T) {
	calls := map[string]uint32{"landlock": unix.SYS_LANDLOCK_CREATE_RULESET, "seccomp": unix.SYS_SECCOMP}
	if role() == "" {
		for missing := range calls {
			if out, err := again(t, missing).CombinedOutput(); err != nil {
				t.Errorf("without %s: %s", missing, out)
			}
		}
		return
	}
	without(t, calls[role()])
	dir := t.TempDir()
	writeOld(t, dir+"/a.log", "")
	i := vacuum(t, newHost(t), dir)
	if _, err := i.execute(i.prepare()); !errors.Is(err, sandbox.ErrUnenforced) || !exists(dir+"/a.log") {
		t.Fatalf("it was not refused: %v", err)
	}
	read := invoke(t, i.host, "system_metrics").do(new(struct{}))
	i.host.AllowUnconfined = true
	for _, result := range []Result{read, i.do(new(removal))} {
		if s := result.Sandbox; (s.Landlock == 0) != (role() == "landlock") || s.Seccomp == (role() == "seccomp") || s.Network == s.Seccomp {
			t.Errorf("it reports %+v", s)
		}
	}
	wantLeft(t, dir, nil, []string{"a.log"})
}
