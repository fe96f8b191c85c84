package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v4"
)

const (
	defaultEvery        = Duration(10 * time.Second)
	defaultProbeTimeout = Duration(10 * time.Second)
)

var (
	builtinDefaults = Defaults{
		Timeout:    Duration(90 * time.Second),
		StartGrace: Duration(5 * time.Second),
		Log:        Log{MaxSize: 10 << 20, Keep: 5},
	}
	builtinStop = Stop{Signal: Signal(syscall.SIGTERM), Grace: Duration(30 * time.Second)}
)

// definition is where a service was written.
type definition struct {
	doc  *Document
	node *yaml.Node
	key  string
}

func (d definition) fail(err error) error { return d.doc.errorAt(d.node, d.key, err) }

// Read reads file, or the usual file if that is empty, and the services folder
// beside it. A mistake within one service does not fail it: see Config.Broken.
func Read(file string) (*Config, error) {
	site, err := defaultSite(file)
	if err != nil {
		return nil, err
	}
	text, err := site.read()
	if err != nil {
		return nil, err
	}
	doc, err := Parse(site.File, text)
	if err != nil {
		return nil, err
	}
	c := &Config{Site: site, Defaults: builtinDefaults, Services: map[string]*Service{}, Broken: map[string]error{}}
	_, inline := child(doc.root, "services")
	if inline != nil && inline.Kind == yaml.MappingNode {
		inline.Tag = skipTag // each is decoded apart, so that one cannot break the rest
	}
	if err := doc.Decode(c); err != nil {
		return nil, err
	}

	definitions := map[string]definition{}
	for key, value := range pairs(inline) {
		c.define(definitions, key.Value, definition{doc, value, "services." + key.Value})
	}
	if err := c.defineFiles(definitions); err != nil {
		return nil, err
	}
	for name, def := range definitions {
		if c.Broken[name] != nil {
			continue
		}
		if service, err := c.resolve(name, def); err != nil {
			c.Broken[name] = err
		} else {
			c.Services[name] = service
		}
	}
	c.claimJobs(definitions)
	c.checkNeeds(definitions)

	resolved, err := json.Marshal([]any{c, slices.Sorted(maps.Keys(c.Broken))})
	c.Digest = fmt.Sprintf("%x", sha256.Sum256(resolved))
	return c, err
}

func (c *Config) define(definitions map[string]definition, name string, def definition) {
	if err := CheckName(name); err != nil {
		c.Broken[name] = def.fail(err)
	} else if first, ok := definitions[name]; ok {
		c.Broken[name] = def.fail(fmt.Errorf("service %q is already defined at %s:%d", name, first.doc.file, first.node.Line))
	}
	definitions[name] = def
}

func (c *Config) defineFiles(definitions map[string]definition) error {
	dir := filepath.Join(filepath.Dir(c.File), "services")
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return &Error{File: dir, Err: errors.Unwrap(err)}
	}
	for _, entry := range entries {
		file, ext := filepath.Join(dir, entry.Name()), filepath.Ext(entry.Name())
		name := strings.TrimSuffix(entry.Name(), ext)
		if ext = strings.ToLower(ext); ext != ".yml" && ext != ".yaml" || strings.HasPrefix(entry.Name(), ".") {
			continue // editors' and package managers' leavings
		}
		text, err := ReadFile(file)
		var doc *Document
		if err == nil {
			doc, err = Parse(file, text)
		}
		switch {
		case err != nil:
			c.Broken[name] = err
		case doc.root == nil:
			c.Broken[name] = &Error{File: file, Err: errors.New("the file is empty")}
		default:
			c.define(definitions, name, definition{doc: doc, node: doc.root})
		}
	}
	return nil
}

// checkNeeds gives each need its service's own name, and finds the cycles.
func (c *Config) checkNeeds(definitions map[string]definition) {
	failed := map[string]error{}
	for name, service := range c.Services {
		for i, need := range service.Needs {
			if needed, err := c.lookUp(need); needed != nil {
				service.Needs[i] = needed.Name
			} else if c.Broken[need] == nil {
				failed[name] = err
			}
		}
	}
	cleared := map[string]bool{}
	for _, name := range c.Names() {
		if cycle := c.cycle([]string{name}, cleared); cycle != nil && cycle[len(cycle)-1] == name {
			failed[name] = fmt.Errorf("these need each other in a cycle: %s", strings.Join(cycle, " → "))
		}
	}
	for name, err := range failed {
		c.Broken[name] = claiming(name, definitions[name], definitions[name].fail(At(err, "needs")))
		delete(c.Services, name)
	}
}

// cycle extends path along needs until it meets itself, or returns nil.
func (c *Config) cycle(path []string, cleared map[string]bool) []string {
	last := path[len(path)-1]
	if slices.Contains(path[:len(path)-1], last) {
		return path
	}
	if service := c.Services[last]; service != nil && !cleared[last] {
		for _, need := range service.Needs {
			if cycle := c.cycle(append(path, need), cleared); cycle != nil {
				return cycle
			}
		}
	}
	cleared[last] = true
	return nil
}
