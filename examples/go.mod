module github.com/heatsink/heatsink/examples

go 1.26.0

require github.com/heatsink/heatsink v0.0.0

replace github.com/heatsink/heatsink => ../
