package wire

import "github.com/muster/muster/structs"

// UploadRequest is a node's request for the archive of a live allocation's upload.
type UploadRequest struct {
	Alloc  structs.AllocID
	Offset int64 // how much of it the node has already
}

// Tail is some of the newest output of an attempt, which a node sends for the
// servers to keep.
type Tail struct {
	structs.Instance
	Attempt int
	Chunks  []byte // encoded view.LogChunks
}

// CopyRequest asks a node for an archive of an allocation's file or folder.
type CopyRequest struct {
	Epoch   structs.Epoch
	Alloc   structs.AllocID
	Account string // whose rights to read with
	Folder  string // empty for the one that the allocation started in
	Path    string // within that
}
