// Package structs is Muster's vocabulary: the records that servers replicate,
// nodes act on and users describe.
//
// A record is never changed once others can see it; to change one, copy it.
// Records are stored as MessagePack arrays (see package format), so a new field
// goes at the end of its struct and a new constant at the end of its list.
package structs
