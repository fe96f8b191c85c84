package bench

import (
	"strings"
	"testing"
	"time"

	"sermo/cmd/internal/container"
)

// takeTurns is run in the container, so that entering it is not timed. Each
// contestant ends by waiting for the new process to write to a pipe.
const takeTurns = `#!/bin/bash
exec 3<>/run/started
for ((round = 0; round < 100; round++)); do
	for contestant; do
		sleep 0.03
		start=$EPOCHREALTIME
		eval "$contestant" >/dev/null || exit
		read -r -t 30 -u 3 name pid || exit
		end=$EPOCHREALTIME
		declare "$name=$pid"
		echo $((${end/./} - ${start/./}))us
	done
done`

// BenchmarkSystemd restarts a unit through sermo and through systemctl, and times
// kill -9 to a new process under Restart= and under keep_running.
func BenchmarkSystemd(b *testing.B) {
	c := container.Boot(b, "systemd")
	c.Write("/opt/turns", takeTurns)
	c.Write("/opt/service", "#!/bin/sh\necho $1 $$ >/run/started\nexec sleep infinity")
	for unit, settings := range map[string]string{"plain": "", "own": "Restart=always\nRestartSec=0", "kept": ""} {
		c.Write("/etc/systemd/system/"+unit+".service", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/opt/service %N\n"+settings)
	}
	c.Write("/etc/sermo/sermo.yml", `defaults: {policy: {cooldown: 1ms}}
services:
  kept: {unit: kept, keep_running: true}
  direct: {command: [/opt/service, direct], keep_running: true}`)
	c.Run("systemd-run -q -p Type=notify sermod; systemctl start plain own")
	c.Await(`\A4\z`, "pgrep -c -x sleep")
	c.Run("rm /run/started; mkfifo /run/started")
	pids := "own=" + c.PID("own") + " kept=" + c.PID("kept") + " direct=" + c.PID("direct")

	contestants := []string{"systemctl restart plain", "sermo request restart plain", "kill -9 $own", "kill -9 $kept", "kill -9 $direct"}
	times := make([][]time.Duration, len(contestants))
	for i, text := range strings.Fields(c.Run(pids + " /opt/turns '" + strings.Join(contestants, "' '") + "'")) {
		took, err := time.ParseDuration(text)
		must(b, err)
		times[i%len(times)] = append(times[i%len(times)], took)
	}
	for i, unit := range []string{"systemctl-restart-ms", "sermo-restart-ms", "kill-RestartSec0-ms", "kill-keep_running-unit-ms", "kill-keep_running-command-ms"} {
		b.ReportMetric(ms(median(times[i])), unit)
	}
	b.ReportMetric(ms(median(times[1]))/ms(median(times[0])), "restart/systemctl")
	b.ReportMetric(0, "ns/op")
}
