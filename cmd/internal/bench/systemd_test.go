package bench

import (
	"strings"
	"testing"
	"time"

	"sermo/cmd/internal/container"
)

// takeTurns is run in the container, so that entering it is not timed. It prints
// when the new process has written to a pipe, and when the command has returned.
// The pause varies, since the kernel's part of a start ends on a clock tick.
const takeTurns = `#!/bin/bash
exec 3<>/run/started
for ((round = 0; round < 100; round++)); do
	for contestant; do
		sleep 0.0$((30 + RANDOM % 20))
		start=$EPOCHREALTIME
		eval "$contestant" >/dev/null &
		read -r -t 30 -u 3 name pid || exit
		runs=$EPOCHREALTIME
		wait $! || exit
		end=$EPOCHREALTIME
		declare "$name=$pid"
		echo $((${runs/./} - ${start/./}))us $((${end/./} - ${start/./}))us
	done
done`

// BenchmarkSystemd restarts a unit through sermo and through systemctl, and times
// kill -9 to a new process under Restart= and under keep_running.
func BenchmarkSystemd(b *testing.B) {
	c := container.Boot(b, "systemd")
	c.Write("/opt/turns", takeTurns)
	c.Write("/opt/service", "#!/bin/sh\necho $1 $$ >/run/started\n${NOTIFY_SOCKET:+systemd-notify --ready}\nexec sleep infinity")
	const notifies = "Type=notify\nNotifyAccess=all" // for which systemctl too waits until the service is up
	for unit, settings := range map[string]string{
		"plain": "", "gated": "", "own": "Restart=always\nRestartSec=0", "kept": "", "plain_ready": notifies, "gated_ready": notifies,
	} {
		c.Write("/etc/systemd/system/"+unit+".service", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/opt/service %N\n"+settings)
	}
	c.Write("/etc/sermo/sermo.yml", `defaults: {policy: {cooldown: 1ms}}
services:
  kept: {unit: kept, keep_running: true}
  direct: {command: [/opt/service, direct], keep_running: true}`)
	c.Run("systemd-run -q -p Type=notify sermod; systemctl start plain gated own plain_ready gated_ready")
	c.Await(`\A7\z`, "pgrep -c -x sleep")
	c.Run("rm /run/started; mkfifo /run/started")
	pids := "own=" + c.PID("own") + " kept=" + c.PID("kept") + " direct=" + c.PID("direct")

	contestants := []string{
		"systemctl restart plain", "sermo request restart gated", "kill -9 $own", "kill -9 $kept", "kill -9 $direct",
		"systemctl restart plain_ready", "sermo request restart gated_ready",
	}
	times := make([][]time.Duration, 2*len(contestants))
	for i, text := range strings.Fields(c.Run(pids + " /opt/turns '" + strings.Join(contestants, "' '") + "'")) {
		took, err := time.ParseDuration(text)
		must(b, err)
		times[i%len(times)] = append(times[i%len(times)], took)
	}
	runs := func(i int) float64 { return ms(median(times[2*i])) }
	returns := func(i int) float64 { return ms(median(times[2*i+1])) }
	for i, unit := range []string{"systemctl-restart-ms", "sermo-restart-ms", "kill-RestartSec0-ms", "kill-keep_running-unit-ms", "kill-keep_running-command-ms"} {
		b.ReportMetric(runs(i), unit)
	}
	b.ReportMetric(runs(1)/runs(0), "restart/systemctl")
	b.ReportMetric(returns(1)/returns(0), "return/systemctl")
	b.ReportMetric(returns(6)/returns(5), "notify-return/systemctl")
	b.ReportMetric(0, "ns/op")
}
