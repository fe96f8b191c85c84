package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

// Reload has a node read its configuration again, and checks that its accounts are
// then those of the roster. It disconnects revoked hosts, so that they find out.
func (f *Fleet) Reload(node Node) error {
	id, err := ReadIdentity(f.Path("system.pem"))
	if err != nil {
		return err
	}
	conn, err := nats.Connect(node.String(), nats.Secure(id.TLS()), nats.NoReconnect(), nats.Timeout(5*time.Second))
	if err != nil {
		return fmt.Errorf("cannot reach it: %w", err)
	}
	defer conn.Close()
	var reply struct {
		Data struct {
			Accounts []string
			Leafs    []struct {
				ID      uint64
				Account string
			}
		}
		Error *nats.APIError
	}
	ask := func(verb string, body []byte) (*nats.Msg, error) {
		return conn.Request("$SYS.REQ.SERVER."+conn.ConnectedServerId()+"."+verb, body, 5*time.Minute)
	}
	// Twice: nats-server 2.15 connects a new account's imports only at the reload
	// after the one that adds it.
	for _, verb := range []string{"RELOAD", "RELOAD", "ACCOUNTZ", "LEAFZ"} {
		m, err := ask(verb, nil)
		if err == nil {
			err = json.Unmarshal(m.Data, &reply)
		}
		if err == nil && reply.Error != nil {
			err = reply.Error
		}
		if err != nil {
			return fmt.Errorf("cannot reload it: %w", err)
		}
	}
	want := []string{"$G", "FLEET", "SYSTEM"}
	for name := range f.Members {
		want = append(want, f.account(name))
	}
	slices.Sort(want)
	if slices.Sort(reply.Data.Accounts); !slices.Equal(want, reply.Data.Accounts) {
		return errors.New("its accounts are not the roster's; copy " + f.AccountsFile() + " to it")
	}
	for _, leaf := range reply.Data.Leafs {
		if _, enrolled := slices.BinarySearch(want, leaf.Account); !enrolled {
			_, _ = ask("KICK", fmt.Appendf(nil, `{"cid":%d}`, leaf.ID)) // it can reach nothing either way
		}
	}
	return nil
}
