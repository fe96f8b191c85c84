package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sermo/events"
)

// Duration is a positive length of time: 500ms, 90s, 1h30m or 7d.
type Duration time.Duration

// D returns d as the standard library's type.
func (d Duration) D() time.Duration { return time.Duration(d) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if digits, ok := strings.CutSuffix(string(text), "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		parsed = time.Duration(days) * 24 * time.Hour
	}
	if err != nil {
		return fmt.Errorf("%q is not a duration such as 30s, 5m or 7d", text)
	}
	if parsed <= 0 {
		return errors.New("must be more than zero")
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.D().String()), nil }

// Count is a positive whole number.
type Count int

func (c *Count) validate() error {
	if *c <= 0 {
		return errors.New("must be more than zero")
	}
	return nil
}

// Size is a number of bytes with its unit: 512KiB, 2GiB or 1.5GB.
type Size int64

var sizeUnits = map[string]float64{
	"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(string(text))
	digits := strings.TrimRight(lower, "kmgtib")
	n, err := parseNumber(digits)
	if n *= sizeUnits[lower[len(digits):]]; err != nil || n < 1 || n > 1<<60 {
		return fmt.Errorf("%q is not a size such as 512KiB, 10MiB or 2GB", text)
	}
	*s = Size(n)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Size) String() string {
	n, units := float64(s), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for n >= 1024 && len(units) > 1 {
		n, units = n/1024, units[1:]
	}
	return Threshold{n, Number}.String() + units[0]
}

func parseNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return n, nil
}

// Path is an absolute path. In a file, a relative one starts at that file's folder.
type Path string

// Join returns the path of something below p.
func (p Path) Join(names ...string) string { return filepath.Join(string(p), filepath.Join(names...)) }

// Exe is the path of a program that a process is recognised by.
type Exe string

func (e *Exe) validate() error {
	if !filepath.IsAbs(string(*e)) || strings.ContainsAny(string(*e), "*?[") {
		return fmt.Errorf("%q is not a whole path: a name or a wildcard never identifies a process", *e)
	}
	return nil
}

// Argv is a program and its arguments. No shell ever sees it.
type Argv []string

func (a *Argv) validate() error {
	if len(*a) == 0 || (*a)[0] == "" {
		return errors.New("a command needs a program")
	}
	return nil
}

// User is an account on this host, by name or uid.
type User string

// Lookup finds the account.
func (u User) Lookup() (*user.User, error) {
	name := string(u)
	if _, err := strconv.ParseUint(name, 10, 32); err == nil {
		account, _ := user.LookupId(name)
		return cmp.Or(account, &user.User{Uid: name, Gid: name, Username: name, HomeDir: "/"}), nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("there is no user %q in /etc/passwd; a uid will do as well", u)
	}
	return account, nil
}

// Groups returns the ids of the user's groups, and of more, which are names or ids.
// A uid without an account is in none of its own.
func (u User) Groups(more ...string) (gids []int, err error) {
	var ids []string
	account, err := u.Lookup()
	if err == nil && account.Username != account.Uid {
		ids, err = account.GroupIds()
	}
	for _, name := range more {
		group, err := Principal("%" + name).Group()
		if err != nil {
			return nil, err
		}
		ids = append(ids, group.Gid)
	}
	for _, id := range ids {
		if gid, err := strconv.Atoi(id); err == nil {
			gids = append(gids, gid)
		}
	}
	return gids, err
}

func (u *User) validate() error {
	_, err := u.Lookup()
	return err
}

// Principal is a user, or a group written as %name.
type Principal string

// Group returns the principal's group, or nil if it is a user.
func (p Principal) Group() (*user.Group, error) {
	name, ok := strings.CutPrefix(string(p), "%")
	if !ok {
		return nil, nil
	}
	if _, err := strconv.ParseUint(name, 10, 31); err == nil {
		return &user.Group{Gid: name, Name: name}, nil
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return nil, fmt.Errorf("there is no group %q in /etc/group; a gid will do as well", name)
	}
	return group, nil
}

func (p *Principal) validate() error {
	group, err := p.Group()
	if err == nil && group == nil {
		_, err = User(*p).Lookup()
	}
	return err
}

// Address is a host and a port.
type Address string

func (a *Address) validate() error {
	_, port, err := net.SplitHostPort(string(*a))
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return fmt.Errorf("%q is not an address such as 127.0.0.1:8080", *a)
	}
	return nil
}

// URL is an http or https URL.
type URL string

func (u *URL) validate() error {
	parsed, err := url.Parse(string(*u))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("not a URL such as http://127.0.0.1:8080/health") // it may hold a password
	}
	return nil
}

// Signal is a signal that a process can catch, such as TERM or SIGHUP.
type Signal syscall.Signal

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Signal) UnmarshalText(text []byte) error {
	name := strings.TrimPrefix(strings.ToUpper(string(text)), "SIG")
	if name == "KILL" {
		return errors.New("only force_kill, with kill_only_if, sends SIGKILL")
	}
	if err := OneOf("signal", name, strings.Fields("TERM INT QUIT HUP USR1 USR2 WINCH ALRM ABRT PWR")); err != nil {
		return err
	}
	*s = Signal(unix.SignalNum("SIG" + name))
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (s Signal) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Signal) String() string { return unix.SignalName(syscall.Signal(s)) }

// Action is an action on a service.
type Action events.Action

// Values implements Enum.
func (Action) Values() []string { return Strings(events.Actions) }

// Then is what a rule does: an action, or ThenAlert.
type Then string

// ThenAlert makes a rule report and change nothing.
const ThenAlert Then = "alert"

// Values implements Enum.
func (Then) Values() []string {
	return Strings([]events.Action{events.Action(ThenAlert), events.Start, events.Stop, events.Restart, events.Reload})
}

// AnyOf is one value, or a list of which any will do.
type AnyOf []string

func (a *AnyOf) validate() error {
	if len(*a) == 0 {
		return errors.New("an empty list would match nothing; leave the key out to match everything")
	}
	return nil
}
