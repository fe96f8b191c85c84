package daemon

import (
	"io"
	"net/http"
	"os"
	"runtime"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/projector"
)

// routes is the whole API, and who may call what.
func (d *daemon) routes() *http.ServeMux {
	mux := http.NewServeMux()
	d.handle(mux, "GET /v1/status", agent, d.hostStatus)
	d.handle(mux, "GET /v1/status/{service}", agent, d.serviceStatus)
	d.handle(mux, "GET /v1/events", agent, d.events)
	d.handle(mux, "GET /v1/audit/checkpoint", agent, d.checkpoint)
	d.handle(mux, "GET /v1/audit/proof/{request}", operator, d.proof)
	d.handle(mux, "GET /v1/logs/{service}", operator, d.logs)
	d.handle(mux, "POST /v1/requests", operator, d.request)
	d.handle(mux, "POST /v1/lock", operator, d.lock)
	d.handle(mux, "POST /v1/release", operator, d.release)
	d.handle(mux, "POST /v1/freeze", operator, d.freeze(true))
	d.handle(mux, "POST /v1/unfreeze", operator, d.freeze(false))
	d.handle(mux, "POST /v1/config/reload", operator, d.reloadConfig)
	d.handle(mux, "POST /v1/audit/rotate", operator, d.rotate)
	d.handle(mux, "POST /v1/handover", operator, d.handover)

	d.handle(mux, "GET /v1/capabilities", agent, d.capabilities)
	d.handle(mux, "GET /v1/policy", agent, d.policy)
	d.handle(mux, "POST /v1/calls", agent, d.callCapability)
	d.handle(mux, "POST /v1/runs", agent, d.recordRun)
	d.handle(mux, "GET /v1/plans", agent, d.listPlans)
	d.handle(mux, "GET /v1/plans/{id}", agent, d.showPlan)
	d.handle(mux, "POST /v1/plans", agent, d.proposePlan)
	d.handle(mux, "POST /v1/plans/{id}/reject", agent, d.rejectPlan)
	d.handle(mux, "POST /v1/plans/{id}/approve", agent, d.approvePlan) // the authority is in the signature
	d.handle(mux, "POST /v1/plans/{id}/execute", agent, d.executePlan) // and in the approval

	d.handle(mux, "POST /v1/eval", stranger, d.eval)
	d.handle(mux, "GET /v1/approvers", stranger, d.approvers)
	d.handle(mux, "POST /v1/unlocks", stranger, d.issueUnlock)
	d.handle(mux, "GET /v1/unlocks", operator, d.listUnlocks)
	d.handle(mux, "POST /v1/unlocks/{id}/revoke", operator, d.revokeUnlock)
	return mux
}

func (d *daemon) hostStatus(c *call) error {
	status := api.Status{Sinks: d.sinks(), Daemon: api.Daemon{
		PID: os.Getpid(), Version: events.Version(), OnDemand: d.OnDemand, Goroutines: runtime.NumGoroutine(),
		Origin: d.journal.Origin(), ConfigDigest: d.executor.Config().Digest,
	}}
	d.executor.View(func(s *projector.State) { status.Frozen, status.Alerts, status.Daemon.Seq = s.Frozen, s.Alerts, s.Seq })
	status.Services = d.executor.StatusOfAll() // after Seq, so that it reflects at least that event
	if c.URL.Query().Get("format") == "text" {
		c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, err := io.WriteString(c, status.Text())
		return err
	}
	return c.reply(status)
}

func (d *daemon) serviceStatus(c *call) error {
	status, err := d.executor.Status(c.PathValue("service"))
	if err != nil {
		return err
	}
	return c.reply(status)
}

func (d *daemon) reloadConfig(c *call) error {
	cfg, changed, err := d.reload(&c.Actor)
	if err != nil {
		return err
	}
	return c.reply(api.Configured{Digest: cfg.Digest, Services: len(cfg.Services), Changed: changed})
}

func (d *daemon) handover(c *call) error {
	if !d.OnDemand {
		return &api.Error{Status: http.StatusConflict, Message: ErrRunning.Error()}
	}
	d.quit()
	return c.reply(struct{}{})
}
