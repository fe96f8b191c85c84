package daemon

import (
	"errors"
	"fmt"
	"log/slog"

	"sermo/config"
	"sermo/events"
	"sermo/executor"
	"sermo/executor/guard"
	"sermo/executor/policy"
)

// Files is all that the daemon reads from the configuration's folder.
type Files struct {
	config *config.Config
	policy *policy.Policy
	rules  guard.Rules
}

// read gets as far as a daemon needs to start. A broken service, or pack of
// shell rules, then blocks only what depends on it.
func read(o Options) (files Files, err error) {
	if files.config, err = config.Read(o.Config); err != nil {
		return files, err
	}
	files.rules = guard.RulesOf(files.config)
	files.policy, err = executor.ReadPolicy(files.config, o.Policy)
	return files, err
}

// ReadAll reads the files and accepts no mistake in any.
func ReadAll(o Options) (Files, error) {
	files, err := read(o)
	if err != nil {
		return files, err
	}
	_, err = files.rules()
	return files, errors.Join(files.config.Err(), err, checkSinks(files.config), checkStreamFiles(files.config))
}

// reload puts the files in force, or leaves everything as it was.
func (d *daemon) reload(by *events.Actor) (cfg *config.Config, changed bool, err error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	before := d.digests()
	files, err := ReadAll(d.Options)
	if err != nil {
		return nil, false, staysInForce(err)
	}
	err = d.apply(files, by)
	return files.config, d.digests() != before, err
}

func staysInForce(err error) error {
	return fmt.Errorf("%w\nthe old configuration stays in force", err)
}

// apply is the second half of a reload. The caller holds d.reloading.
func (d *daemon) apply(files Files, by *events.Actor) error {
	cfg := files.config
	err := errors.Join(d.checkStream(cfg), d.checkDelivery(cfg))
	if err == nil {
		err = d.executor.Apply(cfg, files.policy, by)
	}
	if err != nil {
		return staysInForce(err)
	}
	if d.guard.Use(files.rules); d.monitor != nil {
		d.monitor.Watch(d.serving, cfg)
	}
	return errors.Join(d.configureStream(cfg), d.deliver(cfg), d.executor.SetAlert("", reloadAlert, false, ""))
}

func (d *daemon) digests() [3]string {
	return [3]string{d.executor.Config().Digest, d.executor.Policy().Digest, d.guard.Digest()}
}

const reloadAlert = "config_reload"

// reloadOnSignal has no caller to tell of a failure, so it raises an alert.
func (d *daemon) reloadOnSignal() {
	if _, _, err := d.reload(nil); err != nil {
		slog.Error("cannot reload", "cause", err)
		_ = d.executor.SetAlert("", reloadAlert, true, err.Error())
	}
}
