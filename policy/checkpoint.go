package policy

// A Checkpoint lets a program interrupt long work: to enforce a bound, to stop
// when the client has gone, or to give other work a turn by blocking. It is
// called on the goroutine that does the work, after about every 150
// microseconds' worth, and before edits have grown by another 64 KiB. Short work
// never calls it.
//
// grown is how many bytes the edits of a call's arguments have added so far,
// including an edit that is about to be made. It is 0 in a [Filter]. Rules on
// trial edit a copy of their own, for which grown starts again at 0.
//
// If a Checkpoint returns an error, the work stops without calling it again.
type Checkpoint func(grown int) error

// The package has no clock, so it estimates work. These costs are in nanoseconds.
const (
	checkpointInterval = 150_000

	byteCost    = 2    // scanning or copying one byte
	editCost    = 5    // one byte in one pass of a rawjson.Editor
	ruleCost    = 20   // trying one rule
	textCost    = 15   // cleaning one byte of a path, URI or schema
	matchCost   = 30   // matching one byte against a regexp, or comparing it by value
	elementCost = 100  // visiting one value
	nameCost    = 1000 // deciding one name or URI
)

// growthInterval is the growth, in bytes, that makes a checkpoint due.
const growthInterval = 64 << 10

// A meter counts the work of one decision or one filtered message, and calls
// the checkpoint when it is due. Once err is set, the work's result is
// incomplete and must be thrown away.
type meter struct {
	checkpoint Checkpoint
	work       int // since the last checkpoint
	grown      int
	reported   int // grown at the last checkpoint
	err        error
}

// spend counts work, and reports whether to go on.
func (m *meter) spend(cost int) bool {
	m.work += cost
	if m.work >= checkpointInterval {
		m.check()
	}
	return m.err == nil
}

// pace is spend as a [rawjson.Pace].
func (m *meter) pace(bytes int) bool { return m.spend(bytes * editCost) }

// grow counts the bytes that an edit adds, and reports whether to go on.
func (m *meter) grow(size int) bool {
	m.grown += size
	if m.grown-m.reported >= growthInterval {
		m.check()
	}
	return m.err == nil
}

func (m *meter) check() {
	m.work, m.reported = 0, m.grown
	if m.checkpoint != nil && m.err == nil {
		m.err = m.checkpoint(max(m.grown, 0))
	}
}
