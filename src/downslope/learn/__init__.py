"""Learners: plain functions that ask their data for as many passes as they need."""
