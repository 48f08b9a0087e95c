package view

// ProblemType is the content type of an error.
const ProblemType = "application/problem+json"

// Problem is an error from the API, as in RFC 9457.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }
