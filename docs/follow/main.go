// Follow prints a host's events as a subscriber, each only once a checkpoint has
// proved it. It uses none of sermo's code.
//
//	NATS_PASSWORD=... follow URL USER signing.pub STATE-FILE
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// state is what has to outlive the program.
type state struct {
	Key  string      // the verifier key in force
	Size uint64      // of the tree
	Edge []tlog.Hash // the roots of its complete subtrees, largest first
}

func (s *state) add(line []byte) {
	hash := tlog.RecordHash(line)
	for size := s.Size; size&1 == 1; size >>= 1 {
		hash, s.Edge = tlog.NodeHash(s.Edge[len(s.Edge)-1], hash), s.Edge[:len(s.Edge)-1]
	}
	s.Size, s.Edge = s.Size+1, append(s.Edge, hash)
}

func (s *state) root() tlog.Hash {
	root := s.Edge[len(s.Edge)-1]
	for i := len(s.Edge) - 2; i >= 0; i-- {
		root = tlog.NodeHash(s.Edge[i], root)
	}
	return root
}

// open returns the text of a note that the key in force has signed.
func (s *state) open(signed string) string {
	verifier := must(note.NewVerifier(s.Key))
	return must(note.Open([]byte(signed), note.VerifierList(verifier))).Text
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: follow URL USER signing.pub STATE-FILE")
	}
	url, user, file := os.Args[1], os.Args[2], os.Args[4]
	s := state{Key: strings.TrimSpace(string(must(os.ReadFile(os.Args[3]))))}
	if saved, err := os.ReadFile(file); !errors.Is(err, fs.ErrNotExist) {
		check(errors.Join(err, json.Unmarshal(saved, &s)))
	}
	conn := must(nats.Connect(url, nats.UserInfo(user, os.Getenv("NATS_PASSWORD")), nats.MaxReconnects(-1)))
	consumer := must(must(jetstream.New(conn)).Consumer(context.Background(), "SERMO", user))
	messages := must(consumer.Messages())

	var unproved []jetstream.Msg
	for proved := s.Size; ; {
		message := must(messages.Next())
		var e struct {
			Seq        uint64
			Type, Note string
			Log        struct{ Handovers []string }
		}
		check(json.Unmarshal(message.Data(), &e))
		switch {
		case e.Seq <= proved: // delivery is at least once
			check(message.Ack())
			continue
		case e.Seq <= s.Size:
			continue
		case e.Seq > s.Size+1:
			log.Fatalf("events %d to %d are missing", s.Size+1, e.Seq-1)
		case e.Type == "rotated":
			s.Key = strings.Fields(strings.TrimPrefix(s.open(e.Log.Handovers[0]), "sermo key handover"))[0]
		case e.Type == "checkpoint" && !strings.HasSuffix(s.open(e.Note), fmt.Sprintf("\n%d\n%s\n", s.Size, s.root())):
			log.Fatalf("checkpoint %d does not sign the events before it", e.Seq)
		}
		s.add(message.Data())
		if unproved = append(unproved, message); e.Type != "checkpoint" {
			continue
		}
		for _, m := range unproved {
			fmt.Printf("%s\n", m.Data())
		}
		check(os.WriteFile(file+".new", must(json.Marshal(s)), 0o600))
		check(os.Rename(file+".new", file))
		for _, m := range unproved {
			check(m.Ack())
		}
		proved, unproved = s.Size, nil
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
