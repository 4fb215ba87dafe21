//go:build !unix

package main

func forbidSuspend() {}
