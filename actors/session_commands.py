"""What the pool does when the user speaks to one session."""

from concurrent.futures import Future

from msgspec.structs import replace

from ..storage.conversation import UserMessage
from ..storage.dossier import Steer
from ..storage.errors import UsageError
from . import clerk, commands
from .activity import Chatting
from .commands import SessionCommand, SessionState
from .run import Run
from .seat import Seat


def perform(seat: Seat, command: SessionCommand) -> object:
    activity = seat.activity
    match command:
        case commands.Describe() | commands.CloseSession():
            return _describe(seat)
        case commands.Vacate() | commands.Interrupt() if activity is None:
            over: Future[None] = Future()
            over.set_result(None)
            return over
        case commands.Vacate() if activity:
            activity.leave()
            return activity.over
        case commands.Interrupt(reason) if activity:
            activity.interrupt(reason)
            return activity.over
        case commands.Chat():
            return _chat(seat, command)
        case commands.Answer(question_id, text):
            question = seat.question
            if question is None or question.asked.id != question_id:
                return False
            seat.question = None
            question.answer.set_result(text)
            return True
        case commands.AnswerTasks(plan_id, accepted):
            return clerk.answer_plan(seat, plan_id, accepted=accepted)
        case commands.EndAudit(then):
            if not isinstance(activity, Run):
                raise UsageError("no audit is under way any more")
            return activity.end_audit(then)
        case commands.Focus(goal_id) if activity is None:
            return seat.focus_on(goal_id, "selected" if goal_id else "unfocused")
        case commands.SetDraft(draft) if activity is None:
            return seat.set_draft(draft)
        case _:
            raise UsageError("this session is busy: pause its work first")


def _chat(seat: Seat, chat: commands.Chat) -> bool:
    activity = seat.activity
    if activity and activity.stopping:
        return False
    if isinstance(activity, Run):
        activity.obey(Steer(chat.text))
        return True
    if activity is None and chat.rig is None:
        return False
    if chat.text:
        seat.notes.append(UserMessage(chat.text, "person"))
    if (draft := seat.standing.draft) and draft.proposal:  # talking on withdraws it
        seat.set_draft(replace(draft, proposal=None))
    if activity is None and chat.rig:
        seat.begin(Chatting(seat, chat.rig))
    return True


def _describe(seat: Seat) -> SessionState:
    match seat.activity:
        case None:
            doing = "nothing"
        case activity if activity.stopping:
            doing = "stopping"
        case Run(dossier=dossier):
            doing = "verifying" if dossier.claim else "working"
        case _:
            doing = "chatting"
    return SessionState(
        seat.id,
        seat.standing.focus,
        seat.standing.draft,
        doing,
        seat.question and seat.question.asked,
        seat.plan and seat.plan.proposed,
    )
