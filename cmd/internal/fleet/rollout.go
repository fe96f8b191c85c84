package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet/hub"
	"sermo/events"
	"sermo/signer"
	"sermo/signer/approval"
)

// The results that a rollout has besides those of a host.
const (
	noAnswer  events.Result = "no_answer"
	unhealthy events.Result = "unhealthy"
	skipped   events.Result = "skipped" // the rollout halted first
)

// orderLife bounds how long the hub could hold an order back and still have it run.
const orderLife = 2 * time.Minute

// rollout takes a script across its hosts. A host acts only once on an order's id,
// so sending it again is always safe.
type rollout struct {
	*record
	c      *cli.Call
	client *hub.Client
	key    ssh.Signer
	wait   time.Duration

	showing sync.Mutex
	line    cli.StatusLine
}

func (r *rollout) run() error {
	r.reopen()
	r.c.Printf("rollout %s: %s on %s\n", r.ID, r.Title, events.Count(len(r.Hosts), "host"))
	halt, failed := "", 0
	for done := 0; done < len(r.Hosts) && halt == ""; {
		size, allowed, stage := r.Parallel, r.MaxFailures, "batch"
		if done < r.Canary {
			size, allowed, stage = min(r.Parallel, r.Canary-done), r.canaryFailures, "canary"
		}
		batch := r.Hosts[done:min(done+max(size, 1), len(r.Hosts))]
		if err := r.runBatch(stage, batch); err != nil {
			return fmt.Errorf("%w\ngo on with sermo fleet resume %s", err, r.ID)
		}
		done += len(batch)
		if failed = r.failures(r.Hosts[:done]); failed > allowed && done < len(r.Hosts) {
			halt = fmt.Sprintf("halted after the %s: %d failed, and %d may", stage, failed, allowed)
		}
	}
	return r.report(halt, failed)
}

func (r *rollout) failures(hosts []string) (n int) {
	for _, host := range hosts {
		if r.results[host].Result != events.OK {
			n++
		}
	}
	return n
}

func (r *rollout) runBatch(stage string, batch []string) error {
	batch = slices.DeleteFunc(slices.Clone(batch), func(host string) bool { return r.results[host] != nil })
	if len(batch) == 0 {
		return nil
	}
	if len(batch) < len(r.Hosts) {
		r.c.Printf("%s: %s\n", stage, strings.Join(batch, " "))
	}
	if err := r.c.Out.Flush(); err != nil { // nothing is done before the id is out
		return err
	}
	done, errs := len(r.results), make([]error, len(batch))
	progress := func(more int) {
		r.showing.Lock()
		defer r.showing.Unlock()
		done += more
		r.line.Show(fmt.Sprintf("%d of %d done", done, len(r.Hosts)))
	}
	progress(0)
	defer r.line.Clear()
	hub.Each(batch, func(i int, host string) {
		result, err := r.order(host)
		if errors.Is(err, hub.ErrNoAnswer) || errors.Is(err, hub.ErrForged) {
			result, err = &hub.Result{Result: noAnswer, Message: r.explain(host, err)}, nil
		}
		if errs[i] = err; err == nil {
			r.checkHealth(host, result)
			if r.Proposal != "" { // the host's advice is for someone who is logged in to it
				result.Message = strings.Replace(result.Message, "sermo approve "+r.PerHost[host].Plan, "sermo fleet approve "+r.Proposal, 1)
			}
			errs[i] = r.add(entry{Host: host, Result: result})
		}
		progress(1)
	})
	return cmp.Or(errs...)
}

func (r *rollout) explain(host string, err error) string {
	if r.origin(host) == "" {
		return err.Error() + ", so it was sent no order"
	}
	return err.Error() + "; the order may have run, and sermo fleet resume finds out"
}

// order sends a host its order until it has the result. The order is signed only
// now, so that the hub cannot run a later batch early.
func (r *rollout) order(host string) (*hub.Result, error) {
	if _, enrolled := r.client.Members[host]; !enrolled {
		return &hub.Result{Result: hub.Declined, Message: "it is no longer enrolled"}, nil
	}
	order := hub.Order{ID: r.id(host), Host: host, Origin: r.origin(host), Task: r.Task}
	if r.PerHost != nil {
		order.Task = r.PerHost[host]
	}
	if order.Origin == "" {
		report, err := r.client.Report(r.c, host, hub.Question{}, r.wait)
		if err != nil {
			return nil, err
		}
		head, _ := signer.ParseCheckpoint(report.Checkpoint) // the host declines a wrong origin
		order.Origin = head.Origin
	}
	var q hub.Question
	for heard := time.Now(); ; {
		var err error
		if time.Until(order.Expires) < orderLife/2 {
			order.Expires = time.Now().Add(orderLife).UTC().Truncate(time.Second)
			q.Order = order.Statement()
			if q.Signature, err = approval.Sign(r.key, q.Order); err == nil {
				err = r.add(entry{Host: host, ID: order.ID, Origin: order.Origin, Order: string(q.Order), Signature: q.Signature})
			}
			if err != nil {
				return nil, err
			}
		}
		left := r.wait + hub.Hold - time.Since(heard)
		ctx, cancel := context.WithTimeout(r.c, min(left, orderLife/2))
		answer, err := r.client.Ask(ctx, host, q)
		cancel()
		switch {
		case errors.Is(err, hub.ErrNoAnswer) && left > orderLife/2 && r.c.Err() == nil: // it is only time to sign anew
		case err != nil || answer.Result != nil:
			return answer.Result, err
		default:
			heard = time.Now()
		}
	}
}

// checkHealth watches the services that came up for a while. Their postflight has
// passed, but each must also stay up, as the same process, and raise no alert.
func (r *rollout) checkHealth(host string, result *hub.Result) {
	if r.Settle == 0 || r.Task.DryRun || result.Result != events.OK || len(result.Running) == 0 {
		return
	}
	<-time.After(r.Settle.D())
	for _, service := range slices.Sorted(maps.Keys(result.Running)) {
		report, err := r.client.Report(r.c, host, hub.Question{Service: service}, r.wait)
		switch pid := result.Running[service]; {
		case err != nil:
			result.Result, result.Message = noAnswer, "it was done, but when asked about its health: "+err.Error()
		case len(report.Services) != 1:
			result.Result, result.Message = unhealthy, service+" is no longer configured"
		case report.Services[0].State != events.Running || report.Services[0].PID != pid:
			result.Result, result.Message = unhealthy, fmt.Sprintf("%s, pid %d, did not last %s", service, pid, r.Settle.D())
		case len(report.Services[0].Alerts) > 0:
			result.Result, result.Message = unhealthy, "alert "+strings.Join(slices.Sorted(maps.Keys(report.Services[0].Alerts)), ", ")+" on "+service
		default:
			continue
		}
		return
	}
}

// report prints the table of results, and fails unless all of them are ok.
func (r *rollout) report(halt string, failed int) error {
	rows, ok := [][]string{{"HOST", "RESULT", "DETAIL"}}, 0
	var all []entry
	for _, host := range r.Hosts {
		result := cmp.Or(r.results[host], &hub.Result{Result: skipped})
		if result.Result == events.OK {
			ok++
		}
		detail := result.Message
		if detail == "" && result.PID != 0 {
			detail = fmt.Sprint("pid ", result.PID)
		}
		if result.Plan != nil && r.Task.Propose != nil {
			r.c.Printf("%s:\n%s", host, cli.Indent("  ", strings.TrimSpace(api.DescribePlan(result.Plan))))
		} else if result.Output != nil {
			r.c.Printf("%s:\n%s", host, cli.Indent("  ", string(result.Output)))
		}
		rows, all = append(rows, []string{host, string(result.Result), detail}), append(all, entry{Host: host, Result: result})
	}
	r.c.Printf("%s%d of %d ok\n%s", api.Table(rows), ok, len(r.Hosts), cli.Indent("", halt))
	if halt != "" {
		r.c.Printf("sermo fleet resume %s asks again where nothing was done; add --max-failures %d to go on regardless\n", r.ID, failed)
	}
	if r.Task.DryRun {
		r.c.Printf("this was a dry run, and nothing was done\n")
	}
	r.c.PrintJSON(struct {
		ID     string  `json:"rollout"`
		Halted string  `json:"halted,omitempty"`
		DryRun bool    `json:"dry_run,omitempty"`
		Hosts  []entry `json:"hosts"`
	}{r.ID, halt, r.Task.DryRun, all})
	if ok < len(r.Hosts) {
		return cli.Exit(api.ExitFailed)
	}
	return nil
}
