// Package bench measures Heatsink beside its peers. It is a module of its own,
// so that the peers stay out of users' builds.
package bench
