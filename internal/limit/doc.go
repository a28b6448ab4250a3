// Package limit keeps any one tenant, or any stranger, from using up the gateway.
//
// A [Budget] is the memory and the CPU that all calls share. Each call draws on
// it through its own [Reservation]: for the bytes of its request, for those of
// its answer, and for a [Turn] at heavy work. [Rates] counts requests in windows
// of time, [Slots] counts what is under way, and a [Queue] shares out a few
// places fairly. [Capacity] fits the configured limits to the machine.
package limit
