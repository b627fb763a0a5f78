from support.commands import invcheck

__all__ = ["invcheck"]
