package config

// Programs returns the programs that the configuration says a service runs.
func (s *Service) Programs() (programs []string) {
	if s.Command != nil {
		programs = append(programs, s.Command[0])
	}
	if s.Identity != nil {
		programs = append(programs, string(s.Identity.Exe))
	}
	if s.Stop.KillOnlyIf != nil {
		programs = append(programs, Strings(s.Stop.KillOnlyIf.ExeAny)...)
	}
	return programs
}
