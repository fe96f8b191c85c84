package member

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"sermo/cmd/internal/fleet/hub"
	"sermo/events"
	"sermo/signer"
)

const (
	blockSize = 128 << 10 // which crosses a link of 400 kbit/s within patience
	framing   = 320       // about what the hub stores with each message: its subject and headers
	patience  = 3 * time.Second
	recheck   = time.Minute // an idle host makes sure that the hub has lost nothing
	glance    = time.Second // and that it is still on the same connection
)

var (
	errRefused = errors.New("the hub refuses this host's credentials: it is revoked, or sermo fleet reload has not been run since it was enrolled")
	errShared  = errors.New("stopped copying the log: the hub's copy now ends in another, as when two machines share credentials; revoke this host, and enrol each under its own name")
	errFull    = errors.New("this host has used its share of the hub's disk, so new events wait in its journal; raise share_mib in fleet.json, and run sermo fleet status")
)

// keepCopying sends the journal to the hub. Where to go on from is always the
// hub's to say, and each message names the one that it must follow. So the copy
// has no gap and no repeat, whatever was lost on the way or at the hub.
func (l *Link) keepCopying(ctx context.Context) {
	for failures := 0; ; failures++ {
		before := l.copied.Load()
		err := l.copy(ctx)
		if l.copied.Load() != before {
			failures = 0
		}
		if errors.Is(err, errShared) || errors.Is(err, errFull) {
			l.alert(err)
		} else if l.refused.Load() {
			l.alert(errRefused)
		}
		if failures == 5 {
			slog.Warn("cannot copy the log to the hub, and will catch up later", "cause", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func (l *Link) request(ctx context.Context, m *nats.Msg) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, patience*time.Duration(1+len(m.Data)/blockSize))
	defer cancel()
	return l.conn.RequestMsgWithContext(ctx, m)
}

// newest returns the stream sequence of the host's newest message at the hub, and
// the seq through which that has this log.
func (l *Link) newest(ctx context.Context) (position string, through uint64, err error) {
	m, err := l.request(ctx, &nats.Msg{Subject: hub.LastSubject})
	if err != nil {
		return "", 0, err
	}
	l.size, _ = strconv.ParseUint(m.Header.Get(hub.SizeHeader), 10, 62) // none if the hub has nothing
	if share, err := strconv.ParseUint(m.Header.Get(hub.ShareHeader), 10, 32); err == nil {
		l.share.CompareAndSwap(0, uint32(share))
	}
	switch {
	case m.Header.Get("Status") == "404":
		return "0", 0, nil
	case m.Header.Get(nats.JSSequence) == "":
		return "", 0, fmt.Errorf("the hub answered %s %s", m.Header.Get("Status"), m.Header.Get("Description"))
	case m.Header.Get(hub.OriginHeader) == l.journal.Origin():
		through, err = strconv.ParseUint(m.Header.Get(hub.LastHeader), 10, 62)
		l.began = true
	case l.began: // to start again would put every line in the copy twice
		err = errShared
	}
	return m.Header.Get(nats.JSSequence), through, err
}

// room returns the host's share in MiB, or errFull once it is used.
func (l *Link) room() (share uint32, err error) {
	if share = cmp.Or(l.share.Load(), hub.DefaultShare); l.size >= uint64(share)<<20 {
		err = errFull
	}
	return share, err
}

func (l *Link) copy(ctx context.Context) error {
	connection := l.connection()
	position, through, err := l.newest(ctx)
	if err != nil {
		return err
	}
	reader, err := l.journal.Read(through)
	if err != nil {
		return err
	}
	defer reader.Close()
	l.copied.Store(through)
	l.copiedOn.Store(connection)
	l.refused.Store(false)
	if _, err := l.room(); err != nil {
		return err
	}
	l.alert(nil)
	for checked := time.Now(); ; {
		idle, cancel := context.WithTimeout(ctx, glance)
		lines, err := reader.Next(idle)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			now := position
			if err = nil; time.Since(checked) > recheck {
				now, _, err = l.newest(ctx)
				checked = time.Now()
			}
			if err == nil && (now != position || l.connection() != connection) {
				err = errors.New("the hub's copy may have changed")
			}
		}
		for err == nil && len(lines) > 0 {
			end := min(len(lines), blockSize) - 1
			end += bytes.IndexByte(lines[end:], '\n') + 1
			position, err = l.send(ctx, lines[:end], position)
			lines = lines[end:]
		}
		if err != nil {
			return err
		}
	}
}

// send adds lines to the hub's copy, if that still ends at the given position.
func (l *Link) send(ctx context.Context, lines []byte, position string) (next string, err error) {
	share, err := l.room()
	if err != nil {
		return "", err
	}
	var first events.Head
	if err := events.Peek(lines[:bytes.IndexByte(lines, '\n')], &first); err != nil {
		return "", err
	}
	last, size := first.Seq+uint64(bytes.Count(lines, []byte{'\n'}))-1, l.size+uint64(len(lines))+framing
	m := &nats.Msg{Subject: hub.LogSubject, Data: lines, Header: nats.Header{
		hub.OriginHeader: {l.journal.Origin()}, hub.LastHeader: {fmt.Sprint(last)}, nats.ExpectedLastSubjSeqHdr: {position},
		hub.SizeHeader: {fmt.Sprint(size)}, hub.ShareHeader: {fmt.Sprint(share)},
	}}
	if first.Seq > l.copied.Load()+1 {
		files, err := signer.Files(l.journal.Paths.Journal())
		_, pruned := signer.Kept(files)
		if pruned == nil || pruned.Log.Through+1 != first.Seq {
			return "", errors.Join(errors.New("the log is being pruned"), err)
		}
		m.Header.Set(hub.BaseHeader, strings.Join(pruned.Log.Frontier, " "))
	}
	reply, err := l.request(ctx, m)
	if err != nil {
		return "", err
	}
	var ack struct {
		Seq   uint64
		Error *nats.APIError
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return "", err
	}
	if ack.Error != nil {
		return "", ack.Error
	}
	l.copied.Store(last)
	l.began, l.size = true, size
	return fmt.Sprint(ack.Seq), nil
}
