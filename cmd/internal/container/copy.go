package container

import "os"

// Copy puts a file of this machine into the container.
func (c *Container) Copy(from, to string) {
	c.t.Helper()
	data, err := os.ReadFile(from)
	if err == nil {
		err = os.WriteFile("/proc/"+c.init+"/root"+to, data, 0o644)
	}
	if err != nil {
		c.t.Fatal(err)
	}
}
