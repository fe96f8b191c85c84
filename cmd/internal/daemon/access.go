package daemon

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
)

// role is what a caller may do. Each includes those before it.
type role int

const (
	stranger role = iota // any local user
	agent                // may read and propose
	operator             // may change the host
)

// caller is the other end of a connection, as the kernel knew it at connect.
type caller struct {
	events.Actor
	role role
}

func peer(conn *net.UnixConn) (cred *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return cred, errors.Join(err, controlErr)
}

// identify gives a peer its role. One who is listed as both agent and operator,
// say through a group, is an agent.
func identify(cred *unix.Ucred, access config.Access) caller {
	uid := strconv.FormatUint(uint64(cred.Uid), 10)
	c := caller{UID: cred.Uid, PID: int(cred.Pid)}
	account, err := config.User(uid).Lookup()
	if err != nil {
		return c
	}
	if account.Username != uid {
		c.User = account.Username
	}
	if cred.Uid == 0 || int(cred.Uid) == os.Geteuid() {
		c.role = operator
		return c
	}
	groups, _ := config.User(uid).Groups()
	groups = append(groups, int(cred.Gid))
	names := func(p config.Principal) bool {
		group, err := p.Group()
		if group != nil {
			return slices.ContainsFunc(groups, func(gid int) bool { return strconv.Itoa(gid) == group.Gid })
		}
		return err == nil && (string(p) == uid || string(p) == account.Username)
	}
	if slices.ContainsFunc(access.Agents, names) {
		c.role = agent
	} else if slices.ContainsFunc(access.Operators, names) {
		c.role = operator
	}
	return c
}

// refusal explains to a caller what it would take.
func (c caller) refusal(needed role) string {
	who := fmt.Sprint("uid ", c.UID)
	if c.User != "" {
		who = c.User + " (" + who + ")"
	}
	switch {
	case c.role == agent:
		return "permission denied: " + who + " is an agent, which may read and propose; only an operator may do this"
	case needed == agent:
		return "permission denied: " + who + " is not under access.operators or access.agents; use sudo, or have it added"
	}
	return "permission denied: " + who + " is not under access.operators; use sudo, or have it added"
}
