package capability

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// litter is a kind of file that may be deleted. When in doubt, a file is not of it.
type litter struct {
	noun, argument string
	countsReads    bool                   // reading a file makes it young again
	sparesTrees    bool                   // a file of an unpacked tree is not one
	folder         func(dir string) error // refuses a folder that cannot hold any; may be nil
	named          func(name string) bool
	begins         func(name string, head []byte) bool
}

var (
	logs   = &litter{noun: "log file", argument: "log_dir", named: namedAsLog, begins: beginsAsLog}
	caches = &litter{noun: "cached file", argument: "cache_dir", countsReads: true, sparesTrees: true, folder: checkCacheFolder, named: namedAsCached, begins: beginsAsCached}
)

// compressed maps the endings that logrotate leaves to how such a file begins.
var compressed = map[string]string{".gz": "\x1f\x8b", ".xz": "\xfd7zXZ", ".bz2": "BZh", ".zst": "\x28\xb5\x2f\xfd", ".lz4": "\x04\x22\x4d\x18"}

var (
	// syslogs are the logs whose names do not say so.
	syslogs = strings.Fields("syslog messages secure maillog cron debug dmesg mail.err mail.warn mail.info catalina.out")
	// transactionLogs are words in the names of files that a database needs to recover.
	transactionLogs = strings.Fields("wal xlog binlog bin relay redo undo commitlog translog txn transaction oplog raft aria ddl tc edb")
	// storeMarks are the files that give a database's folder away.
	storeMarks = strings.Fields(`PG_VERSION ibdata1 ib_logfile0 aria_log_control mysql.ibd WiredTiger CURRENT
		meta.properties partition.metadata leader-epoch-checkpoint dump.rdb appendonly.aof appendonlydir data.mdb`)
	// storeFolders are never entered.
	storeFolders = strings.Fields("pg_wal pg_xlog pg_xact wal binlog commitlog translog #innodb_redo .git .hg .svn .ssh .gnupg")
	// uncached are the endings of what a cache folder may hold but cannot make again.
	uncached = strings.Fields(`.db .sqlite .sqlite3 .db-wal .db-shm .db-journal .sqlite-wal .sqlite-shm .sqlite-journal .sqlite3-wal .wal
		.ibd .frm .myd .myi .rdb .aof .mdb .tdb .ldb .sst .lock .lck .pid .key .pem .crt .p12 .keytab .kdbx`)
)

// namedAsLog takes app.log and access_log, each also rotated or compressed.
func namedAsLog(name string) bool {
	name = strings.ToLower(name)
	if ending := filepath.Ext(name); compressed[ending] != "" {
		name = strings.TrimSuffix(name, ending)
	}
	name = strings.TrimRight(strings.TrimSuffix(name, ".old"), "0123456789._-")
	stem, ok := strings.CutSuffix(name, "log")
	if !ok || len(stem) < 2 || !strings.ContainsAny(stem[len(stem)-1:], "._-") {
		return slices.Contains(syslogs, name)
	}
	if stem = stem[:len(stem)-1]; len(stem) >= 6 && strings.Trim(stem, "0123456789") == "" {
		_, err := time.Parse("20060102", stem) // any other number is a segment of LevelDB, RocksDB or Kafka
		return err == nil && stem[0] != '0'
	}
	for word := range strings.FieldsFuncSeq(stem, func(r rune) bool { return r < 'a' || r > 'z' }) {
		if slices.Contains(transactionLogs, word) {
			return false
		}
	}
	return true
}

// beginsAsLog takes text, and what is compressed as its name says.
func beginsAsLog(name string, head []byte) bool {
	if magic := compressed[strings.ToLower(filepath.Ext(name))]; magic != "" && bytes.HasPrefix(head, []byte(magic)) {
		return true
	}
	return !slices.ContainsFunc(head, func(b byte) bool { return b < '\a' })
}

func namedAsCached(name string) bool {
	name = strings.ToLower(name)
	return name != "cachedir.tag" && name != "lock" && name != "token" && !slices.Contains(uncached, filepath.Ext(name)) &&
		!strings.HasPrefix(name, "ib_logfile") && !strings.HasPrefix(name, "binlog.") && !strings.Contains(name, "-bin.0")
}

func beginsAsCached(_ string, head []byte) bool {
	const binlog = "\xfebin"
	return !bytes.HasPrefix(head, []byte("SQLite format 3\x00")) && !bytes.HasPrefix(head, []byte(binlog)) && !bytes.Contains(head, []byte("PRIVATE KEY-----"))
}

// checkCacheFolder accepts a folder that says that it is a cache, or lies in one:
// by its name, or with the tag of the Cache Directory Tagging Specification.
func checkCacheFolder(dir string) error {
	if dir == "/var/cache" {
		return fmt.Errorf("cannot prune all of %s, where some programs keep state\nname one folder in it", dir)
	}
	for at := dir; at != "/" && filepath.Dir(at) != "/home"; at = filepath.Dir(at) {
		if slices.Contains([]string{"cache", ".cache", "caches", "__pycache__"}, strings.ToLower(filepath.Base(at))) || tagged(at) {
			return cmp.Or(checkNotInTree(dir, at), checkReadsRecorded(dir))
		}
	}
	return fmt.Errorf("cannot prune %q: nothing says that it is a cache\nit has to be in a folder named cache or .cache, or in one with a CACHEDIR.TAG", dir)
}

func tagged(dir string) bool {
	const signature = "Signature: 8a477f597d28d172789f06886806bc55"
	tag, err := os.OpenFile(filepath.Join(dir, "CACHEDIR.TAG"), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer tag.Close()
	head, _ := io.ReadAll(io.LimitReader(tag, int64(len(signature))))
	return string(head) == signature
}

// isStore reports whether an open folder, of this name, holds a database or a repository.
func isStore(dir int, name string) bool {
	return slices.Contains(storeFolders, name) || slices.ContainsFunc(storeMarks, func(mark string) bool {
		var st unix.Stat_t
		return unix.Fstatat(dir, mark, &st, unix.AT_SYMLINK_NOFOLLOW) == nil
	})
}

// checkNotInStore refuses a folder in a database's own, unless it is where that
// database writes its messages.
func (l *litter) checkNotInStore(dir string) error {
	for at := dir; at != "/"; at = filepath.Dir(at) {
		fd, err := unix.Open(at, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("cannot open %q: %w", at, err)
		}
		store := isStore(fd, filepath.Base(at))
		_ = unix.Close(fd)
		if store {
			return fmt.Errorf("cannot delete from %q: %q holds a database or a repository\nuse its own tools", dir, at)
		}
		if l == logs && slices.Contains([]string{"log", "logs", "pg_log"}, filepath.Base(at)) {
			break
		}
	}
	return nil
}
