from data_prep.janestreet import Panel

__all__ = ["Panel"]
