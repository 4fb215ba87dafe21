package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAJobThatNeverSucceededShowsInItsMetrics(t *testing.T) {
	s := newSession(t)
	failing := `bigkey_scan_complete{target="` + s.Addr + ` db=0"} 0` + "\n"
	for words, status := range map[string]int{"--user nobody -a wrong": 1, "--cacert missing.pem": 1, "--max-load 0": 2} {
		s.expect(status, "-n 0 --target t -o out.prom "+words)
		assert.Contains(t, s.file("out.prom"), `bigkey_scan_complete{target="t"} 0`, words)
		assert.NotContains(t, s.file("out.prom"), "bigkey_keys", "nothing was counted")
		assert.Contains(t, s.expect(status, "--format prometheus "+words).stdout, "bigkey_scan_complete{")
	}
	s.Kill()
	s.expect(1, "-n 0 -o out.prom")
	assert.Contains(t, s.file("out.prom"), failing)
	assert.NotContains(t, s.file("out.prom"), `target="t"`)
	s.expect(1, "-o out.json")
	assert.NoFileExists(t, "out.json")
}

func TestAJobThatStartsFailingKeepsItsFindings(t *testing.T) {
	s := newSession(t).plant()
	const job = "-n 0 --pattern * -o out.prom"
	s.expect(0, job)
	good, series := s.file("out.prom"), "\nbigkey_scan_complete{target=\""+s.Addr+" db=0 pattern=684888c0ebb1\"} "
	require.Contains(t, good, series+"1\n")
	for range 2 {
		s.expect(1, job+" --user nobody -a wrong")
		assert.Equal(t, strings.Replace(good, series+"1", series+"0", 1), s.file("out.prom"))
	}
	s.expect(0, job)
	assert.Contains(t, s.file("out.prom"), series+"1\n")
}
