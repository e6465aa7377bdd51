-- Gives strlen a block that it has freed.
module Main where

import Foreign
import Foreign.C

foreign import ccall unsafe "strlen" strlen :: CString -> IO CSize

{-# NOINLINE measure #-}
measure :: CString -> IO ()
measure text = strlen text >>= print

main :: IO ()
main = do
  text <- newCString "stale"
  free text
  measure text
