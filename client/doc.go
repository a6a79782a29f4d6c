// Package client asks rlserver whether a call is within its limit. Given no
// server, it asks an engine in this process instead, through the same API.
//
// A program makes one [Client], and from it a [Limiter] for each thing that it
// limits: by a [Limit] of its own, or by the server's rules ([Client.Rule]).
// A [Group] charges several at once, and a [Semaphore] limits what is
// under way. Package [rlserver/client/httplimit] puts limiters in front of HTTP
// handlers.
//
// # Outages and errors
//
// A server that is down, silent or unable to serve is an outage. After at most
// [Options.Timeout] of silence, the call returns no error, and a [Decision] that
// is marked Degraded and follows the limiter's [Fallback]. By default that
// counts in this process, going on from the server's last answer for the key.
//
// A mistake, such as a wrong password or a negative cost, is an error. So is a
// context that has ended. A Decision that comes with an error never allows.
//
// No command that may have run is sent again, and none after its caller has
// stopped waiting. One that was already on its way may still be charged, once.
// [Limiter.Wait] sees its command through, and then refunds it.
package client
