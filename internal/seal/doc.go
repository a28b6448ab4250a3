// Package seal derives the gateway's keys from its secrets, and protects values
// with them.
//
// [Secrets] is the list of configured secrets; [LoadOrCreate] supplies one when
// none is configured. Each purpose gets its own key. A [Box] encrypts values,
// such as stored records. A [Sealer] binds an id to its owner without hiding
// it, so that one caller cannot use the session or task id of another.
package seal
