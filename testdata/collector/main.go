// Collector runs the OpenTelemetry Collector's own OTLP/HTTP receiver, and
// appends each log record and span that it accepts to a file, as a line of JSON.
//
//	collector ADDRESS FILE
//
// It is a module of its own to keep the Collector out of sermo's dependencies.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
)

type object = map[string]any

var out *os.File

func main() {
	ctx, factory := context.Background(), otlpreceiver.NewFactory()
	out = must(os.OpenFile(os.Args[2], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
	cfg := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(object{"protocols": object{"http": object{"endpoint": os.Args[1]}}}).Unmarshal(cfg))
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	must(factory.CreateLogs(ctx, settings, cfg, must(consumer.NewLogs(logs))))
	both := must(factory.CreateTraces(ctx, settings, cfg, must(consumer.NewTraces(traces))))
	check(both.Start(ctx, componenttest.NewNopHost()))
	select {}
}

func logs(_ context.Context, data plog.Logs) error {
	var all []object
	for _, resource := range data.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, r := range scope.LogRecords().All() {
				all = append(all, object{
					"resource": resource.Resource().Attributes().AsRaw(), "attributes": r.Attributes().AsRaw(),
					"name": r.EventName(), "body": r.Body().AsString(), "severity": r.SeverityNumber().String(),
					"start": r.Timestamp(), "trace": r.TraceID().String(), "span": r.SpanID().String(),
				})
			}
		}
	}
	return write(all)
}

func traces(_ context.Context, data ptrace.Traces) error {
	var all []object
	for _, resource := range data.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				all = append(all, object{
					"resource": resource.Resource().Attributes().AsRaw(), "attributes": s.Attributes().AsRaw(),
					"name": s.Name(), "kind": s.Kind().String(), "status": s.Status().Code().String(),
					"start": s.StartTimestamp(), "end": s.EndTimestamp(),
					"trace": s.TraceID().String(), "span": s.SpanID().String(), "parent": s.ParentSpanID().String(),
				})
			}
		}
	}
	return write(all)
}

func write(all []object) error {
	var lines []byte
	for _, o := range all {
		lines = fmt.Appendf(lines, "%s\n", must(json.Marshal(o)))
	}
	_, err := out.Write(lines)
	return err
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
