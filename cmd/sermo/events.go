package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
)

// page is how many events, or lines of output, a terminal gets by default.
const page = 50

func history(c *cli.Call) func([]string) error {
	follow := c.Flags.BoolP("follow", "f", false, "keep printing events as they come")
	since := c.Flags.String("since", "", "only from this `TIME` on: 2h, 7d, 2027-01-31 or RFC 3339")
	types := c.Flags.StringSlice("type", nil, "only these `TYPES`, such as outcome,alert")
	id := c.Flags.String("request", "", "only the request with this `ID`")
	last := c.Flags.UintP("last", "n", 0, "only the newest `N` (default: 50 on a terminal; 0 is all)")
	return func(args []string) error {
		query := url.Values{"type": *types, "request": {*id}, "service": args}
		if *since != "" {
			from, err := parseSince(*since)
			if err != nil {
				return err
			}
			query.Set("since", from.Format(time.RFC3339Nano))
		}
		paged := !c.Flags.Changed("last") && !c.JSON && *since == "" && cli.IsTerminal(os.Stdout)
		if paged {
			*last = page
		}
		shown := 0
		err := eachLine(c, "/v1/events?"+tail(query, *last, *follow), func(line []byte) error {
			if shown++; c.JSON {
				_, err := c.Out.Write(line)
				return err
			}
			e, err := events.Decode(line)
			if err == nil {
				printEvent(c, e)
			}
			return err
		})
		if paged && shown == page {
			c.Printf("(the newest %d; --last 0 shows all)\n", page)
		}
		return err
	}
}

func tail(query url.Values, last uint, follow bool) string {
	query.Set("last", strconv.FormatUint(uint64(last), 10))
	query.Set("follow", strconv.FormatBool(follow))
	return query.Encode()
}

func parseSince(text string) (time.Time, error) {
	var ago config.Duration
	if ago.UnmarshalText([]byte(text)) == nil {
		return time.Now().Add(-ago.D()), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, cli.Usagef("--since takes a duration such as 2h, a date such as 2027-01-31, or an RFC 3339 time, not %q", text)
}

// eachLine hands on the lines of a streamed answer, each with its newline, and
// flushes the output whenever it would otherwise wait.
func eachLine(c *cli.Call, path string, handle func(line []byte) error) error {
	answer, err := c.Open(api.GET, path, nil)
	if err != nil {
		return err
	}
	defer answer.Close()
	for lines := bufio.NewReaderSize(answer, 64<<10); ; {
		if lines.Buffered() == 0 {
			if err := c.Out.Flush(); err != nil {
				return err
			}
		}
		line, err := lines.ReadBytes('\n')
		if len(line) > 0 && (err == nil || errors.Is(err, io.EOF)) {
			err = cmp.Or(handle(line), err)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func printEvent(c *cli.Call, e *events.Event) {
	const indent = "                     "
	when := strings.Repeat(" ", len(time.DateTime))
	if !e.Time.IsZero() {
		when = e.Time.Local().Format(time.DateTime)
	}
	first, more, _ := strings.Cut(e.Summary(), "\n")
	if e.Type == events.Requested {
		first += "  [" + e.Request + "]"
	}
	c.Printf("%s  %-10s %s  %s\n%s", when, e.Type, cmp.Or(e.Service, "-"), first, cli.Indent(indent+"  ", more))
	if !e.Result.Refused() { // a refusal repeats its verdict's
		c.Printf("%s", describeChecks(indent+"  ", e.Checks))
	}
}

func logs(c *cli.Call) func([]string) error {
	follow := c.Flags.BoolP("follow", "f", false, "keep printing as the service does")
	last := c.Flags.UintP("last", "n", 0, "only the last `N` lines (default: 50 on a terminal; 0 is all)")
	return func(args []string) error {
		terminal := cli.IsTerminal(os.Stdout)
		if terminal && !c.Flags.Changed("last") {
			*last = page
		}
		return eachLine(c, "/v1/logs/"+url.PathEscape(args[0])+"?"+tail(url.Values{}, *last, *follow), func(line []byte) error {
			switch {
			case c.JSON:
				c.PrintJSON(map[string]string{"service": args[0], "line": strings.TrimSuffix(string(line), "\n")})
			case terminal:
				c.Printf("%s", strings.ReplaceAll(string(line), "\r\n", "\n"))
			default:
				_, _ = c.Out.Write(line) // the next flush reports a failure
			}
			return nil
		})
	}
}
