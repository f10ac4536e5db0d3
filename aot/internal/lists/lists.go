// Package lists has what package slices lacks.
package lists

// Each returns f of each element. The result is never nil.
func Each[From, To any](list []From, f func(From) To) []To {
	result := make([]To, len(list))
	for i, v := range list {
		result[i] = f(v)
	}
	return result
}
