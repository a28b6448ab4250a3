package mcp

import "slices"

// These are the names that tell clients of changed lists.
const (
	// Subscribed is the first message on the stream that answers subscriptions/listen.
	Subscribed = "notifications/subscriptions/acknowledged"
	// MetaSubscription is the key of _meta that ties each message of that stream to its request.
	MetaSubscription = MetaPrefix + "subscriptionId"
	ToolsChanged     = "notifications/tools/list_changed"
)

// A ChangingList is something that a server lists, and can say has changed.
type ChangingList struct {
	// Capability is its key among the server's capabilities, and Kind is the policy's word for its entries.
	Capability, Kind string
	// Notification tells of a change, and OptIn is the key of subscriptions/listen that asks for it.
	Notification, OptIn string
	// Methods are those that list it.
	Methods []string
}

// ChangingLists has a row for tools, for prompts and for resources.
var ChangingLists = [...]ChangingList{
	{"tools", "tool", ToolsChanged, "toolsListChanged", []string{ListTools}},
	{"prompts", "prompt", "notifications/prompts/list_changed", "promptsListChanged", []string{ListPrompts}},
	{"resources", "resource", "notifications/resources/list_changed", "resourcesListChanged", []string{ListResources, ListTemplates}},
}

// ListOf returns the row of a method that lists, or of a notification of a change. It returns nil for any other method.
func ListOf(method string) *ChangingList {
	for i := range ChangingLists {
		list := &ChangingLists[i]
		if list.Notification == method || slices.Contains(list.Methods, method) {
			return list
		}
	}
	return nil
}
